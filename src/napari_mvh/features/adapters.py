"""Finding the adapter file that a feature specification names by its SHA-256, and copying it beside feature files."""

import hashlib
import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from napari_mvh.errors import EncoderError
from napari_mvh.features.recipe import FeatureSpec
from napari_mvh.files import replacing

ADAPTER_SUFFIX = ".adapter"
METADATA_KEY = "napari_mvh_adapter"
_ORIGINAL_KEY, _CHECKSUM_KEY = "copy_of", "checksum"
_LENGTH_BYTES = 8


def split_header(content: bytes) -> tuple[dict[str, Any], memoryview]:
    """Return an adapter's header and its tensors. The safetensors library reads metadata only from a path."""
    end = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    return json.loads(content[_LENGTH_BYTES:end]), memoryview(content)[end:]


def adapter_digest(content: bytes) -> str:
    """Return the SHA-256 by which an adapter is known. An undamaged copy from `shareable` has its original's."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        header, tensors = split_header(content)
        if header["__metadata__"].pop(_CHECKSUM_KEY) == _checksum(header, tensors):
            return str(header["__metadata__"][_ORIGINAL_KEY])
    return hashlib.sha256(content).hexdigest()


def shareable(content: bytes) -> bytes:
    """Return an adapter without the hashes of its patients, which releases 0.1 and 0.2 wrote into it."""
    header, tensors = split_header(content)
    metadata = header["__metadata__"]
    card = json.loads(metadata[METADATA_KEY])
    if not card.pop("seen", {}).get("hashes"):
        return content
    metadata |= {METADATA_KEY: json.dumps(card), _ORIGINAL_KEY: adapter_digest(content)}
    metadata[_CHECKSUM_KEY] = _checksum(header, tensors)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)  # Tensors start at a multiple of eight bytes.
    return b"".join([len(text).to_bytes(_LENGTH_BYTES, "little"), text, tensors])


def _checksum(header: dict[str, Any], tensors: memoryview) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    digest.update(tensors)
    return digest.hexdigest()


def with_adapter_file(feature_spec: FeatureSpec, path: Path) -> FeatureSpec:
    """Return a copy of the feature specification that reads its adapter from this file."""
    assert feature_spec.adapter is not None
    return feature_spec.with_adapter_from(partial(_read, path.absolute(), feature_spec.adapter))


def leave_adapter(feature_spec: FeatureSpec, folder: Path) -> FeatureSpec:
    """Copy the adapter, if there is one, into `folder`. Return a feature specification that reads the copy."""
    if feature_spec.adapter is None:
        return feature_spec
    path = folder / _file_name(feature_spec.adapter)
    with replacing(path) as temporary:
        temporary.write_bytes(shareable(feature_spec.adapter_content()))
    return with_adapter_file(feature_spec, path)


def collect_adapter(feature_spec: FeatureSpec, features: Path) -> FeatureSpec:
    """Return a feature specification that reads its adapter, if it has one, from under or above `features`."""
    if feature_spec.adapter is None:
        return feature_spec
    name = _file_name(feature_spec.adapter)
    above = (folder / name for folder in features.absolute().parents)
    for path in (*features.rglob(f"*{ADAPTER_SUFFIX}"), *above):
        try:
            _read(path, feature_spec.adapter)
        except EncoderError:
            continue
        return with_adapter_file(feature_spec, path)
    cause = f"holds features made with an adapter, but not the adapter. Copy {name}, which 'embed' wrote, there."
    raise EncoderError(cause, features)


def _file_name(digest: str) -> str:
    return f"{digest[:12]}{ADAPTER_SUFFIX}"


def _read(path: Path, digest: str) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise EncoderError(f"cannot be read ({error.strerror}). Put the adapter back.", path) from error
    if adapter_digest(content) != digest:
        raise EncoderError("is no longer the adapter that was chosen. Choose it again.", path)
    return content
