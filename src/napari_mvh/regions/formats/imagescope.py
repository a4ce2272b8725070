"""Reads and writes Aperio ImageScope's XML, and reads HALO's, which differs only in names. Each layer is a class."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from napari_mvh.arrays import Floats
from napari_mvh.regions.formats.reading import checked, naming_in_errors, require_in_range, unsupported
from napari_mvh.regions.formats.strokes import join_strokes
from napari_mvh.regions.formats.xml_files import add, cut_exclusions, joined, points_of, strokes_of, write_xml
from napari_mvh.regions.polygons import ellipse
from napari_mvh.regions.roi import Colour, Roi, palette_colour

ROOT_TAG = "Annotations"
_POLYGON, _RECTANGLE, _ELLIPSE, _ARROW, _RULER = "01234"
_HALO_KINDS = {
    "polygon": _POLYGON,
    "rectangle": _RECTANGLE,
    "ellipse": _ELLIPSE,
    "ruler": _RULER,
    "pin": _ARROW,
    "arrow": _ARROW,
}
_TAIL_OF_A_POINT_PX = (100, 100)
"""ImageScope has no points, so we write each as an arrow with exactly this tail."""
_DRAWN_LAYER = 4


class _Region(NamedTuple):
    points: Floats
    kind: str
    is_negative: bool
    name: str


def read_imagescope(root: Element, path: Path) -> list[Roi]:
    rois = []
    count = 0
    for layer_number, layer in enumerate(root.iter("Annotation"), 1):
        with naming_in_errors(f"layer {layer_number}", path):
            class_name, colour = _class_of(layer)
        regions = []
        for number, element in enumerate(layer.iter("Region"), 1):
            with naming_in_errors(f"region {number} of layer {layer_number}", path):
                regions.append(_region(element))
        with naming_in_errors(f"layer {layer_number}", path):
            outlines = [
                (_roi(region, class_name, colour), region.is_negative) for region in _with_strokes_joined(regions)
            ]
            rois += cut_exclusions(outlines, count + 1)
        count += len(outlines)
    if not count and root.find(".//Annotation") is None and len(root):
        raise unsupported("XML of another kind", path)
    return rois


def _class_of(layer: Element) -> tuple[str, Colour]:
    """Return a layer's class and colour. People often leave its name empty and rename its first attribute instead."""
    names = [layer.get("Name"), *(attribute.get("Name") for attribute in layer.iterfind("Attributes/Attribute"))]
    class_name = names[0] or next((name for name in names if name and name != "Description"), "")
    packed = layer.get("LineColor")
    if not packed:
        return class_name, palette_colour(0)
    red, green, blue = (int(packed) & 0xFFFFFF).to_bytes(3, "little")
    return class_name, (red, green, blue)


def _region(element: Element) -> _Region:
    points = points_of(vertex for vertex in element.iter() if vertex.tag in ("Vertex", "V"))
    require_in_range(points)
    kind = element.get("Type", _POLYGON).strip()
    comments = (comment.get("Body", "") for comment in element.iter("Comment"))
    is_negative = element.get("NegativeROA", "0").strip().casefold() in ("1", "true")
    return _Region(
        points, _HALO_KINDS.get(kind.casefold(), kind), is_negative, element.get("Text") or next(comments, "")
    )


def _with_strokes_joined(regions: list[_Region]) -> list[_Region]:
    """Join each outline that was drawn in several strokes into one region, at its first stroke's place in the list."""
    whole: list[_Region | None] = list(regions)
    for is_negative in (False, True):
        places = [n for n, region in enumerate(regions) if (region.kind, region.is_negative) == (_POLYGON, is_negative)]
        for chain in join_strokes([regions[place].points for place in places]):
            first, *others = sorted(places[stroke] for stroke in chain.strokes)
            name = next((regions[place].name for place in (first, *others) if regions[place].name), "")
            whole[first] = regions[first]._replace(points=chain.points, name=name)
            for place in others:
                whole[place] = None
    return [region for region in whole if region is not None]


def _roi(region: _Region, class_name: str, colour: Colour) -> Roi:
    roi = Roi(_outline(region), class_name, colour=colour, name=region.name)
    arrow = roi.as_arrow(*region.points[1::-1]) if region.kind == _ARROW and len(region.points) > 1 else roi
    return roi if arrow.tail == _TAIL_OF_A_POINT_PX else arrow


def _outline(region: _Region) -> shapely.Geometry:
    points = region.points[:1] if region.kind == _ARROW else region.points  # An arrow has no size, and marks its tip.
    if region.kind in (_RECTANGLE, _ELLIPSE) and len(points) == 2:
        (left, top), (right, bottom) = points
        points = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        points = ellipse(points) if region.kind == _ELLIPSE else points
    return checked(joined(points, closed=region.kind != _RULER))


def write_imagescope(path: Path, rois: Sequence[Roi], mpp: float | None = None) -> None:
    """Write ROIs as one layer for each class. Each point becomes an arrow."""
    root = Element(ROOT_TAG, {} if mpp is None else {"MicronsPerPixel": f"{mpp:.6f}"})
    layers: dict[tuple[str, Colour], list[Roi]] = {}
    for roi in rois:
        layers.setdefault(roi.shown_as, []).append(roi)
    count = 0
    for (name, colour), members in layers.items():
        packed = int.from_bytes(colour, "little")
        layer = add(root, "Annotation", Id=len(root) + 1, Name=name, Type=_DRAWN_LAYER, LineColor=packed, Visible=1)
        add(layer, "Attributes")
        regions = add(layer, "Regions")
        for roi in members:
            for points, kind, is_negative, text in _regions_of(roi, count + 1):
                count += 1
                region = add(regions, "Region", Id=count, Type=kind, Text=text, NegativeROA=int(is_negative))
                vertices = add(region, "Vertices")
                for x, y in points.round(2).tolist():
                    add(vertices, "Vertex", X=x, Y=y)
    write_xml(path, root)


def _regions_of(roi: Roi, first_number: int) -> Iterator[_Region]:
    for stroke in strokes_of(roi, first_number):
        if stroke.kind == "arrow":
            yield _Region(stroke.points[::-1], _ARROW, False, stroke.name)
        elif stroke.kind == "points":
            for tip in stroke.points:
                yield _Region(np.array([tip, tip + _TAIL_OF_A_POINT_PX]), _ARROW, False, stroke.name)
        elif stroke.kind == "segment":
            yield _Region(stroke.points, _RULER, False, stroke.name)
        else:  # ImageScope draws a polygon closed only if it ends where it began.
            yield _Region(np.r_[stroke.points, stroke.points[:1]], _POLYGON, stroke.kind == "hole", stroke.name)
