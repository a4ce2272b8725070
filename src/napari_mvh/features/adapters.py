"""Adapter files by their SHA-256, which is all that a recipe says of one.

Whatever brings an adapter (its own file, a model file, a folder of features) hands it in here, and whatever needs one
asks here. Nothing is cached on disk, so a model works with an empty or a read-only cache.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from napari_mvh.errors import EncoderError
from napari_mvh.files import replacing

ADAPTER_SUFFIX = ".adapter"

_contents: dict[str, bytes] = {}
_offers: dict[str, Callable[[], bytes]] = {}


def hold_adapter(content: bytes) -> str:
    digest = hashlib.sha256(content).hexdigest()
    _contents.setdefault(digest, content)
    return digest


def offer_adapter(digest: str, read: Callable[[], bytes]) -> None:
    """As `hold_adapter`, but it is read only when needed: a fully tuned encoder may be gigabytes."""
    _offers[digest] = read


def adapter_content(digest: str) -> bytes:
    if digest not in _contents and digest in _offers:
        hold_adapter(_offers[digest]())
    if digest not in _contents:
        raise EncoderError(f"The adapter {digest[:12]} is not at hand. Choose the model or the adapter file again.")
    return _contents[digest]


def leave_adapter(digest: str, features: Path) -> None:
    """Put it beside the features that it made, from where training takes it into the model."""
    with replacing(features / f"{digest[:12]}{ADAPTER_SUFFIX}") as temporary:
        temporary.write_bytes(adapter_content(digest))


def collect_adapter(digest: str, features: Path) -> None:
    """From the folder of features, or from one above it, where it lies if the slides were in subfolders."""
    if digest in _contents:
        return
    name = f"{digest[:12]}{ADAPTER_SUFFIX}"
    above = (folder / name for folder in features.absolute().parents)
    for path in (*features.rglob(f"*{ADAPTER_SUFFIX}"), *above):
        if digest not in _contents:
            with suppress(OSError):
                hold_adapter(path.read_bytes())
    if digest not in _contents and digest not in _offers:
        cause = f"holds features made with an adapter, but not the adapter. Copy {name}, which 'embed' wrote, there."
        raise EncoderError(cause, features)
