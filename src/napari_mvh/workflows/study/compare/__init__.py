"""Trains several methods on the same folds, and compares them."""
