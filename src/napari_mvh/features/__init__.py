"""Bags of tile features, their recipes, files and cache."""
