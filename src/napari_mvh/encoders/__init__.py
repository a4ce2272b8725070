"""Encoders: the pretrained networks that turn a tile's pixels into features."""
