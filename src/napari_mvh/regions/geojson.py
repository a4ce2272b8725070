"""ROIs as the GeoJSON that QuPath imports and exports."""

import json
import math
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry import mapping, shape

from napari_mvh.errors import AnnotationError
from napari_mvh.files import require_known_version, write_json
from napari_mvh.regions.polygons import clean
from napari_mvh.regions.roi import Roi, palette_colour

FORMAT_VERSION = 1
_MAX_BYTES = 200 << 20
_MAX_COORDINATE_PX = 1e9


def write_geojson(
    path: Path, rois: Sequence[Roi], pixel_um: tuple[float, float] | None = None, origin: tuple[int, int] = (0, 0)
) -> None:
    """`origin` is subtracted, and recorded: QuPath counts from the corner of the scanned area."""
    features = [_feature(rank, roi, pixel_um, origin) for rank, roi in enumerate(rois, 1)]
    content = {"type": "FeatureCollection", "format_version": FORMAT_VERSION, "features": [f for f in features if f]}
    write_json(path, content, indent=None)


def _feature(rank: int, roi: Roi, pixel_um: tuple[float, float] | None, origin: tuple[int, int]) -> dict[str, Any]:
    geometry = clean(shapely.transform(roi.outline, lambda points: points - origin))
    if geometry.is_empty:
        return {}
    measurements = {"Score": roi.score}
    if pixel_um is not None:
        measurements |= {"Area µm^2": roi.area_um2(pixel_um), "Longest diameter µm": roi.diameter_um(pixel_um)}
    properties: dict[str, Any] = {
        "objectType": "annotation",
        "name": f"ROI {rank}",
        "measurements": {k: round(v, 6) for k, v in measurements.items() if v is not None and math.isfinite(v)},
        "metadata": {"source": roi.source, "origin_px": f"{origin[0]},{origin[1]}", "use": "research only"},
    }
    if roi.class_name:
        properties["classification"] = {"name": roi.class_name, "color": list(roi.colour)}
    identifier = uuid.uuid5(uuid.NAMESPACE_OID, f"{rank} {geometry.wkb_hex}")
    return {"type": "Feature", "id": str(identifier), "geometry": mapping(geometry), "properties": properties}


def read_geojson(path: Path, origin: tuple[int, int] = (0, 0)) -> list[Roi]:
    """The file's areas; points and lines are passed over. `origin` is added, unless a feature records its own."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise AnnotationError(f"is larger than the {_MAX_BYTES >> 20} MB allowed. Export fewer objects.", path)
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise AnnotationError(f"cannot be read as GeoJSON ({error}). Export it again.", path) from error
    if isinstance(content, dict):
        require_known_version(content.get("format_version", 1), FORMAT_VERSION, path)
        content = content.get("features", [content])
    if not isinstance(content, list):
        raise AnnotationError("is JSON, but holds no GeoJSON features. Export it again.", path)
    rois = []
    for number, feature in enumerate(content, 1):
        try:
            rois.append(_roi(feature, origin))
        except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
            raise AnnotationError(
                f"feature {number} is not valid GeoJSON ({error!r}). Export it again.", path
            ) from error
    return [roi for roi in rois if not roi.outline.is_empty]


def _roi(feature: dict[str, Any], origin: tuple[int, int]) -> Roi:
    properties = feature.get("properties") or {}
    metadata = properties.get("metadata") or {}
    x, y = map(float, metadata["origin_px"].split(",")) if "origin_px" in metadata else origin
    with np.errstate(invalid="ignore"):
        geometry = shapely.transform(shape(feature.get("geometry", feature)), lambda points: points + np.array([x, y]))
    if not (np.abs(shapely.get_coordinates(geometry)) < _MAX_COORDINATE_PX).all():
        raise ValueError("a coordinate is out of range")
    classification = properties.get("classification") or {}
    if isinstance(classification, str):
        classification = {"name": classification}
    measurements = properties.get("measurements")
    score = measurements.get("Score") if isinstance(measurements, dict) else None
    red, green, blue = (classification.get("color") or palette_colour(0))[:3]
    return Roi(
        clean(geometry),
        str(classification.get("name") or ": ".join(classification.get("names", []))),
        score if isinstance(score, int | float) else None,
        "model" if metadata.get("source") == "model" else "person",
        (red, green, blue),
    )
