"""The worklist, and what is done with a whole case."""
