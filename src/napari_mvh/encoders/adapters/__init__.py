"""Adapter files and their weights."""
