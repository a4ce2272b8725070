"""The panel that analyses and reviews a slide."""
