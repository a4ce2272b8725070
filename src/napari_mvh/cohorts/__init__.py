"""Label tables, the slides that they name, and folds."""
