"""Carrying outlines from one section of a block to another."""
