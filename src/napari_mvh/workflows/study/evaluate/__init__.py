"""Evaluates and recalibrates a trained model on another cohort."""
