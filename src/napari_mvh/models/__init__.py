"""Slide models, which turn a bag of tile features into a prediction."""
