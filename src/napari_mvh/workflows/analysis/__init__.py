"""One slide to its analysis, and questions about it."""
