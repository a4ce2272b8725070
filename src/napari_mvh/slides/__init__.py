"""Opening slides, finding their tissue and cutting it into tiles."""
