"""Measures predictions against the ground truth, and compares methods."""
