"""Bags to predictions."""
