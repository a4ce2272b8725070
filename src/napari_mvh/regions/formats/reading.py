"""What the readers of all annotation formats share: their limits, and how they report a faulty feature."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import shapely

from napari_mvh.errors import AnnotationError
from napari_mvh.files import read_at_most
from napari_mvh.regions.polygons import clean

_MAX_MEGABYTES = 100
MAX_DEPTH = 32
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, which no annotation file is. Export it again."
_MAX_COORDINATE_PX = 1e9
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def read_bounded(path: Path) -> bytes:
    return read_at_most(path, _MAX_MEGABYTES, AnnotationError, "Export fewer objects.")


@contextmanager
def blaming(feature: str, path: Path) -> Iterator[None]:
    """Turn whatever a faulty feature raises into an error that names it."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, shapely.errors.ShapelyError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:120]
        raise AnnotationError(f"{feature} is not valid ({cause}). Mend it, or export the file again.", path) from error


def checked(geometry: shapely.Geometry) -> shapely.Geometry:
    """The geometry in two dimensions, mended if it is an area. Raises if a coordinate is out of range."""
    if not (np.abs(shapely.get_coordinates(geometry)) < _MAX_COORDINATE_PX).all():
        raise ValueError("a coordinate is out of range")
    flat = shapely.force_2d(geometry)
    return clean(flat) if shapely.get_dimensions(flat) == 2 else flat


def plain_text(text: object) -> str:
    """The text without the characters that XML or UTF-8 cannot hold."""
    return _UNWRITABLE.sub("\ufffd", str(text))
