"""Slides on disk: finding them, the files that each is made of, and telling one from another."""
