"""The reader, writer and samples that `napari.yaml` names."""
