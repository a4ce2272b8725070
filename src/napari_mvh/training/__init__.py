"""Fitting, calibration and cross-validation."""
