"""Reads the JSON of the Digital Slide Archive, HistomicsUI and large_image, whose documents hold lists of elements."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely import affinity

from napari_mvh.regions.formats.reading import (
    checked,
    css_colour,
    naming_in_errors,
    plain_text,
    require_in_range,
    unsupported,
)
from napari_mvh.regions.polygons import ellipse
from napari_mvh.regions.roi import Roi, palette_colour

_NO_GROUP = "default"
_PICTURES = ("heatmap", "griddata", "image", "pixelmap")


def _documents(content: Any) -> list[Any]:
    """List the documents of an export, which holds one or several, each either bare or wrapped in a server record."""
    records = content if isinstance(content, list) else [content]
    return [record.get("annotation", record) if isinstance(record, dict) else record for record in records]


def is_dsa(content: Any) -> bool:
    return any(isinstance(document, dict) and "elements" in document for document in _documents(content))


def read_dsa(content: Any, path: Path) -> list[Roi]:
    rois = []
    for document_number, document in enumerate(_documents(content), 1):
        with naming_in_errors(f"annotation {document_number}", path):
            elements = list(document.get("elements") or [])
        for number, element in enumerate(elements, 1):
            with naming_in_errors(f"element {number} of annotation {document_number}", path):
                if element["type"] in _PICTURES:
                    raise unsupported(f"partly an overlay of the type '{element['type']}'", path)
                rois.append(_roi(element, document.get("name")))
    return [roi for roi in rois if not roi.outline.is_empty]


def _roi(element: Mapping[str, Any], document_name: object) -> Roi:
    """Turn an element into an ROI. Its class is its group, or else its label, or else its document's name."""
    group = None if element.get("group") == _NO_GROUP else element.get("group")
    label = (element.get("label") or {}).get("value")
    colour = css_colour(element.get("lineColor")) or palette_colour(0)
    name = plain_text(label) if group and label and label != group else ""
    roi = Roi(checked(_outline(element)), plain_text(group or label or document_name or ""), colour=colour, name=name)
    is_arrow = element["type"].strip().casefold() == "arrow"
    return roi.as_arrow(*_flat(element["points"])[[-1, 0]]) if is_arrow else roi


def _outline(element: Mapping[str, Any]) -> shapely.Geometry:
    kind = element["type"].strip().casefold()
    if kind == "arrow":  # It has no size, and its first point is its tip.
        return shapely.Point(_flat(element["points"])[0])
    if kind == "polyline":
        points, *holes = (_flat(ring) for ring in (element["points"], *(element.get("holes") or [])))
        is_closed = element.get("closed") in (True, "true") or (points[0] == points[-1]).all()
        if not is_closed or len(points) < 3:
            return shapely.LineString(points) if len(points) > 1 else shapely.Point(points[0])
        cut = shapely.union_all([checked(shapely.Polygon(hole)) for hole in holes])
        return checked(shapely.Polygon(points)).difference(cut) if holes else shapely.Polygon(points)
    if kind not in ("point", "circle", "ellipse", "rectangle", "rectanglegrid"):
        raise ValueError(f"its type, '{kind}', is not supported")
    (centre,) = _flat([element["center"]])
    if kind == "point":
        return shapely.Point(centre)
    size = [2 * float(element["radius"])] * 2 if kind == "circle" else [element["width"], element["height"]]
    corners = centre + np.array(size, float) / 2 * [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    upright = shapely.Polygon(_flat(ellipse(corners) if kind in ("circle", "ellipse") else corners))
    return affinity.rotate(upright, float(element.get("rotation") or 0), tuple(centre), use_radians=True)


def _flat(points: Any) -> Any:
    flat = np.array([(x, y) for x, y, *_ in points], float)
    require_in_range(flat)
    return flat
