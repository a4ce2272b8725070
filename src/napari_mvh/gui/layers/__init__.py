"""Maps and ROIs as napari layers."""
