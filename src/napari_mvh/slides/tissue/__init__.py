"""Telling tissue from glass, pen and dirt."""
