"""Encoders that come with their own Python code, which runs only if the user allows it. It imports no torch."""

from pathlib import Path

from napari_mvh.encoders.catalogue.entry import CatalogueEntry
from napari_mvh.encoders.weights.folder import CONFIG, is_timm, read_config
from napari_mvh.errors import EncoderError


def needs_remote_code(folder: Path, entry: CatalogueEntry | None) -> bool:
    """Tell whether an encoder comes with its own code.

    The code is needed even if transformers knows the model's type, since its class could run such weights wrongly.
    """
    if (entry is not None and entry.architecture is not None) or not (folder / CONFIG).is_file():
        return False
    config = read_config(folder)
    classes = config.get("auto_map")
    return not is_timm(config) and isinstance(classes, dict) and ("AutoModel" in classes or "AutoConfig" in classes)


def check_remote_code(folder: Path, entry: CatalogueEntry | None, name: Path | str, *, allowed: bool) -> bool:
    """Return whether the encoder's own code must run. Raise an error if it must, but is not allowed to."""
    needed = needs_remote_code(folder, entry)
    if needed and not allowed:
        raise EncoderError(
            "comes with Python code of its own, which could do anything on this computer, and was not run. "
            "If you trust its authors, allow that with --allow-remote-code, or when the panel asks.",
            name,
        )
    return needed
