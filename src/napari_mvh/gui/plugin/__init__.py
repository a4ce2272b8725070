"""The hooks of napari's manifest, other than panels."""
