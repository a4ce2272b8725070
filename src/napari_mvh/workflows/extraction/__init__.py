"""Slides to features."""
