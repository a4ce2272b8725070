"""Adapter files, which a recipe names by their SHA-256, and the copy that travels with a folder of features."""

import hashlib
from functools import partial
from pathlib import Path

from napari_mvh.errors import EncoderError
from napari_mvh.features.recipe import Identity
from napari_mvh.files import replacing

ADAPTER_SUFFIX = ".adapter"


def with_adapter_file(identity: Identity, path: Path) -> Identity:
    """The same recipe, with its adapter to be read from this file."""
    assert identity.adapter is not None
    return identity.with_adapter_from(partial(_read, path.absolute(), identity.adapter))


def leave_adapter(identity: Identity, folder: Path) -> Identity:
    """Copy the recipe's adapter, if it has one, into `folder`. Returns the recipe as it reads that copy."""
    if identity.adapter is None:
        return identity
    path = folder / _file_name(identity.adapter)
    with replacing(path) as temporary:
        temporary.write_bytes(identity.adapter_content())
    return with_adapter_file(identity, path)


def collect_adapter(identity: Identity, features: Path) -> Identity:
    """Find the recipe's adapter, if it has one, among these features or above them, as for slides in subfolders."""
    if identity.adapter is None:
        return identity
    name = _file_name(identity.adapter)
    above = (folder / name for folder in features.absolute().parents)
    for path in (*features.rglob(f"*{ADAPTER_SUFFIX}"), *above):
        try:
            _read(path, identity.adapter)
        except EncoderError:
            continue
        return with_adapter_file(identity, path)
    cause = f"holds features made with an adapter, but not the adapter. Copy {name}, which 'embed' wrote, there."
    raise EncoderError(cause, features)


def _file_name(digest: str) -> str:
    return f"{digest[:12]}{ADAPTER_SUFFIX}"


def _read(path: Path, digest: str) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise EncoderError(f"cannot be read ({error.strerror}). Put the adapter back.", path) from error
    if hashlib.sha256(content).hexdigest() != digest:
        raise EncoderError("is no longer the adapter that was chosen. Choose it again.", path)
    return content
