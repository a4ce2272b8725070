"""ROIs as the GeoJSON that QuPath imports and exports."""

import json
import math
import re
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry import shape

from napari_mvh.errors import AnnotationError
from napari_mvh.files import require_known_version, write_text
from napari_mvh.regions.formats.reading import MAX_DEPTH, TOO_DEEP, blaming, checked, plain_text, read_bounded
from napari_mvh.regions.polygons import clean
from napari_mvh.regions.roi import Colour, Roi, palette_colour

FORMAT_VERSION = 1


def write_geojson(
    path: Path,
    rois: Sequence[Roi],
    pixel_um: tuple[float, float] | None = None,
    origin: tuple[int, int] = (0, 0),
    extra: Mapping[str, object] | None = None,
) -> None:
    """Write ROIs as a feature collection.

    `origin` is subtracted, and recorded: QuPath counts from the corner of the scanned area.
    """
    features = (_feature(rank, roi, pixel_um, origin) for rank, roi in enumerate(rois, 1))
    head = _json({"type": "FeatureCollection", "format_version": FORMAT_VERSION, **(extra or {})})
    write_text(path, f'{head[:-1]}, "features": [\n' + ",\n".join(filter(None, features)) + "\n]}\n")


def _json(content: object) -> str:
    return json.dumps(content, ensure_ascii=False, allow_nan=False)


def _feature(rank: int, roi: Roi, pixel_um: tuple[float, float] | None, origin: tuple[int, int]) -> str:
    moved = shapely.transform(roi.outline, lambda points: (points - origin).round(2))
    geometry = clean(moved) if roi.is_area else moved
    if geometry.is_empty:
        return ""
    measurements = {"Score": roi.score}
    if pixel_um is not None:
        measurements |= {"Area µm^2": roi.area_um2(pixel_um), "Longest diameter µm": roi.diameter_um(pixel_um)}
    metadata = {"source": roi.source, "review": roi.state, "origin_px": "{},{}".format(*origin), "use": "research only"}
    if roi.state == "rejected":
        metadata |= {"class": roi.class_name, "colour": "{},{},{}".format(*roi.colour)}
    class_name, colour = roi.shown_as
    properties = {
        "objectType": "annotation",
        "name": roi.name or f"ROI {rank}",
        **({"classification": {"name": class_name, "color": colour}} if class_name else {"color": colour}),
        "measurements": {k: round(v, 6) for k, v in measurements.items() if v is not None and math.isfinite(v)},
        "metadata": metadata,
    }
    # Vertices are nearly all of a file, and GEOS writes them many times faster than Python does.
    outline = shapely.to_geojson(geometry)
    identifier = uuid.uuid5(uuid.NAMESPACE_OID, f"{rank} {outline}")
    return f'{{"type": "Feature", "id": "{identifier}", "geometry": {outline}, "properties": {_json(properties)}}}'


def read_geojson(path: Path, origin: tuple[int, int] = (0, 0)) -> list[Roi]:
    """The ROIs in a file. `origin` is added, unless a feature records its own."""
    return rois_in(load_geojson(path), path, origin)


def load_geojson(path: Path) -> dict[str, Any]:
    """The file as a collection, whichever of QuPath's four containers it uses."""
    try:
        content = json.loads(read_bounded(path))
    except RecursionError as error:
        raise AnnotationError(TOO_DEEP, path) from error
    except ValueError as error:
        raise AnnotationError(f"cannot be read as GeoJSON ({error}). Export it again.", path) from error
    _require_shallow(content, path)
    if isinstance(content, dict):
        require_known_version(content.get("format_version", 1), FORMAT_VERSION, path)
    if not isinstance(content, dict) or "features" not in content:
        content = {"features": [content] if isinstance(content, dict) else content}
    if not isinstance(content["features"], list):
        raise AnnotationError("is JSON, but holds no GeoJSON features. Export it again.", path)
    return content


def _require_shallow(content: object, path: Path) -> None:
    containers: list[Any] = [[content]]
    for _ in range(MAX_DEPTH + 1):
        containers = [
            member
            for container in containers
            for member in (container.values() if isinstance(container, dict) else container)
            if isinstance(member, (dict, list))
        ]
    if containers:
        raise AnnotationError(TOO_DEEP, path)


def rois_in(collection: Mapping[str, Any], path: Path, origin: tuple[int, int] = (0, 0)) -> list[Roi]:
    rois = []
    for number, feature in enumerate(collection["features"], 1):
        with blaming(f"feature {number}", path):
            rois += _rois(feature, origin)
    return [roi for roi in rois if not roi.outline.is_empty]


def _rois(feature: dict[str, Any], origin: tuple[int, int]) -> list[Roi]:
    properties = feature.get("properties") or {}
    if properties.get("objectType") == "root":
        return []
    metadata = properties.get("metadata") or {}
    x, y = map(float, metadata["origin_px"].split(",")) if "origin_px" in metadata else origin
    described = feature.get("geometry", feature)
    if not isinstance(described, dict) or "type" not in described:
        raise ValueError("it has no geometry")
    with np.errstate(invalid="ignore"):
        geometry = shapely.transform(shape(described), lambda points: points + np.array([x, y]))
    classification = properties.get("classification") or {}
    if isinstance(classification, str):
        classification = {"name": classification}
    class_name = classification.get("name") or ": ".join(classification.get("names", []))
    colour = _colour(classification) or _colour(properties) or palette_colour(0)
    state = metadata.get("review")
    if state == "rejected" and "class" in metadata:
        class_name = metadata["class"]
        colour = _colour({"color": metadata["colour"].split(",")}) or colour
    measurements = properties.get("measurements")
    score = measurements.get("Score") if isinstance(measurements, dict) else None
    name = plain_text(properties.get("name") or "")
    return [
        Roi(
            checked(part),
            plain_text(class_name),
            float(score) if isinstance(score, int | float) and math.isfinite(score) else None,
            "model" if metadata.get("source") == "model" else "person",
            colour,
            state if state in ("accepted", "rejected") else "open",
            "" if "source" in metadata and re.fullmatch(r"ROI \d+", name) else name,
        )
        for part in (geometry.geoms if isinstance(geometry, shapely.GeometryCollection) else [geometry])
    ]


def _colour(holder: Mapping[str, Any]) -> Colour | None:
    """The colour of an object or class: a list of channels since QuPath 0.4, and one signed integer before."""
    colour = holder.get("color", holder.get("colorRGB"))
    if isinstance(colour, str):
        colour = int(colour[1:], 16) if re.fullmatch("#[0-9a-fA-F]{6}", colour) else None
    if colour is None:
        return None
    channels = (colour >> 16, colour >> 8, colour) if isinstance(colour, int) else colour[:3]
    red, green, blue = (int(channel) & 255 for channel in channels)
    return red, green, blue
