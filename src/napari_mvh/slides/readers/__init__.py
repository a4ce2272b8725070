"""Slide formats, one file for each library."""
