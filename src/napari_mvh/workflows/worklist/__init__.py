"""Listing, analysing, reviewing and exporting a folder of slides for the window. Importing this loads no torch."""
