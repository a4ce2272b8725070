"""Extracting features from slides."""
