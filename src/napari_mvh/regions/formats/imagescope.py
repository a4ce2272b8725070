"""Aperio ImageScope's XML. A layer is a class."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from napari_mvh.regions.formats.reading import blaming, checked
from napari_mvh.regions.formats.xml_files import add, cut_exclusions, joined, points_of, strokes_of, write_xml
from napari_mvh.regions.polygons import ellipse
from napari_mvh.regions.roi import Colour, Roi, palette_colour

ROOT_TAG = "Annotations"
_POLYGON, _RECTANGLE, _ELLIPSE, _ARROW, _RULER = "01234"
_DRAWN_LAYER = 4


def read_imagescope(root: Element, path: Path) -> list[Roi]:
    rois = []
    count = 0
    for layer_number, layer in enumerate(root.iter("Annotation"), 1):
        with blaming(f"layer {layer_number}", path):
            class_name, colour = _class_of(layer)
        outlines = []
        for number, region in enumerate(layer.iter("Region"), 1):
            with blaming(f"region {number} of layer {layer_number}", path):
                text = region.get("Text", "")
                roi = Roi(checked(_outline(region)), class_name, colour=colour, name=text)
            outlines.append((roi, region.get("NegativeROA", "0").strip().casefold() in ("1", "true")))
        rois += cut_exclusions(outlines, count + 1)
        count += len(outlines)
    return rois


def _class_of(layer: Element) -> tuple[str, Colour]:
    """A layer's class and colour. People often leave its name empty, and rename its first attribute instead."""
    names = [layer.get("Name"), *(attribute.get("Name") for attribute in layer.iterfind("Attributes/Attribute"))]
    class_name = names[0] or next((name for name in names if name and name != "Description"), "")
    packed = layer.get("LineColor")
    if not packed:
        return class_name, palette_colour(0)
    red, green, blue = (int(packed) & 0xFFFFFF).to_bytes(3, "little")
    return class_name, (red, green, blue)


def _outline(region: Element) -> shapely.Geometry:
    points = points_of(region.iter("Vertex"))
    kind = region.get("Type", _POLYGON)
    if kind in (_RECTANGLE, _ELLIPSE) and len(points) == 2:
        (left, top), (right, bottom) = points
        points = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        points = ellipse(points) if kind == _ELLIPSE else points
    return joined(points, closed=kind not in (_ARROW, _RULER))


def write_imagescope(path: Path, rois: Sequence[Roi], mpp: float | None = None) -> None:
    """Write ROIs as one layer for each class. Points are left out, since the format is not known to hold them."""
    root = Element(ROOT_TAG, {} if mpp is None else {"MicronsPerPixel": f"{mpp:.6f}"})
    layers: dict[tuple[str, Colour], list[Roi]] = {}
    for roi in rois:
        if shapely.get_dimensions(roi.outline) > 0:
            layers.setdefault(roi.shown_as, []).append(roi)
    count = 0
    for (name, colour), members in layers.items():
        packed = int.from_bytes(colour, "little")
        layer = add(root, "Annotation", Id=len(root) + 1, Name=name, Type=_DRAWN_LAYER, LineColor=packed, Visible=1)
        add(layer, "Attributes")
        regions = add(layer, "Regions")
        for roi in members:
            for stroke in strokes_of(roi, count + 1):
                count += 1
                kind = _RULER if stroke.kind == "segment" else _POLYGON
                negative = int(stroke.kind == "hole")
                region = add(regions, "Region", Id=count, Type=kind, Text=stroke.name, NegativeROA=negative)
                vertices = add(region, "Vertices")
                # ImageScope draws a polygon closed only if it ends where it began.
                points = stroke.points if kind == _RULER else np.r_[stroke.points, stroke.points[:1]]
                for x, y in points.round(2).tolist():
                    add(vertices, "Vertex", X=x, Y=y)
    write_xml(path, root)
