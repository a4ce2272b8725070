"""Slides, maps and ROIs as napari layers."""
