"""Readers of slide formats, with one file for each library."""
