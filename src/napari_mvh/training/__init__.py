"""Fits and calibrates models. The workflows decide what they are fitted to."""
