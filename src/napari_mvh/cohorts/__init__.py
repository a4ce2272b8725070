"""Bags of features, their files and cache, label tables and folds."""
