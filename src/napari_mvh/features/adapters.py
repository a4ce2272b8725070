"""Finding the adapter file that a feature specification names by its SHA-256, and copying it beside feature files."""

import hashlib
from functools import partial
from pathlib import Path

from napari_mvh.errors import EncoderError
from napari_mvh.features.recipe import FeatureSpec
from napari_mvh.files import replacing

ADAPTER_SUFFIX = ".adapter"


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
        temporary.write_bytes(feature_spec.adapter_content())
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
    if hashlib.sha256(content).hexdigest() != digest:
        raise EncoderError("is no longer the adapter that was chosen. Choose it again.", path)
    return content
