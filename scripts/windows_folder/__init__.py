"""Builds the Windows folder, which needs no installation, rights or network."""
