"""Metrics and statistics. They take arrays and return numbers."""
