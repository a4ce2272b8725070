"""Lining up two sections of one block, piece by piece of tissue."""
