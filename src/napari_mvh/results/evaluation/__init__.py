"""Predictions set against the truth, and against each other."""
