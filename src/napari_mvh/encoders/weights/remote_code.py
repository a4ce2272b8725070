"""Encoders that come with Python code of their own, which runs only with the user's leave. Loads no torch."""

from pathlib import Path

from napari_mvh.encoders.catalogue.entry import CatalogueEntry
from napari_mvh.encoders.weights.folder import CONFIG, is_timm, read_config
from napari_mvh.errors import EncoderError


def needs_remote_code(folder: Path, entry: CatalogueEntry | None) -> bool:
    """Whether the encoder comes with code of its own.

    That counts also where transformers knows the model's type: its own class could run such weights, but wrongly.
    """
    if (entry is not None and entry.architecture is not None) or not (folder / CONFIG).is_file():
        return False
    config = read_config(folder)
    classes = config.get("auto_map")
    return not is_timm(config) and isinstance(classes, dict) and ("AutoModel" in classes or "AutoConfig" in classes)


def check_remote_code(folder: Path, entry: CatalogueEntry | None, name: Path | str, *, allowed: bool) -> bool:
    """Whether the encoder's own code is to be run. Raises if it would have to be, but may not."""
    needed = needs_remote_code(folder, entry)
    if needed and not allowed:
        raise EncoderError(
            "comes with Python code of its own, which could do anything on this computer, and was not run. "
            "If you trust its authors, allow that with --allow-remote-code, or when the panel asks.",
            name,
        )
    return needed
