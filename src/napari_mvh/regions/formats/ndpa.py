"""Reads Hamamatsu's NDPA, which NDP.view saves beside a slide. Coordinates are nanometres from the glass's centre."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from napari_mvh.arrays import Floats
from napari_mvh.errors import AnnotationError
from napari_mvh.regions.formats.reading import checked, css_colour, naming_in_errors
from napari_mvh.regions.formats.strokes import join_strokes
from napari_mvh.regions.formats.xml_files import decimal, joined
from napari_mvh.regions.polygons import ellipse
from napari_mvh.regions.roi import Roi, palette_colour

_UNIT_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
_ARROWS = ("pointer", "arrow")


class ScanPosition(NamedTuple):
    """Where a scan lies on its glass slide."""

    centre_px: tuple[float, float]
    """The centre of the glass, in the scan's pixels."""
    pixel_um: tuple[float, float]

    def pixels(self, nanometres: Floats) -> Floats:
        return nanometres / 1000 / self.pixel_um + self.centre_px


def is_ndpa(root: Element) -> bool:
    return root.tag == "annotations" and (not len(root) or root.find("ndpviewstate") is not None)


def read_ndpa(root: Element, path: Path, glass: ScanPosition | None) -> list[Roi]:
    """Read the annotations, with each one's title as its class. Saved views without an annotation are skipped."""
    if glass is None:
        cause = "is Hamamatsu's NDPA, whose places need the offsets that are stored in the slide's NDPI file."
        raise AnnotationError(f"{cause} Put that .ndpi file beside it, or give it as the slide.", path)
    rois: list[Roi] = []
    lines: dict[str, list[Roi]] = {}
    for number, view in enumerate(root.iter("ndpviewstate"), 1):
        for annotation in view.iter("annotation"):
            with naming_in_errors(f"annotation {number}", path):
                if (unit := view.findtext("coordformat", "nanometers").strip()) != "nanometers":
                    raise ValueError(f"its unit, '{unit}', is not supported")
                outline = checked(_outline(annotation, glass))
            colour = css_colour(annotation.get("color")) or palette_colour(0)
            roi = Roi(
                outline, view.findtext("title", "").strip(), colour=colour, name=view.findtext("details", "").strip()
            )
            if annotation.get("type") in _ARROWS and isinstance(outline, shapely.LineString):
                roi = roi.as_arrow(*shapely.get_coordinates(outline)[[0, -1]])
            is_stroke = annotation.get("type") == "freehand" and isinstance(outline, shapely.LineString)
            (lines.setdefault(roi.class_name, []) if is_stroke else rois).append(roi)
    with naming_in_errors("a freehand line", path):
        rois += [roi for strokes in lines.values() for roi in _with_loops_filled(strokes)]
    return [roi for roi in rois if not roi.outline.is_empty]


def _outline(annotation: Element, glass: ScanPosition) -> shapely.Geometry:
    def point(holder: Element, ending: str = "") -> list[float]:
        return [decimal(holder.findtext(axis + ending, "")) for axis in "xy"]

    listed = [point(each) for each in annotation.iter("point")]
    if not listed and annotation.find("x1") is not None:
        listed = [point(annotation, "1"), point(annotation, "2")]
    if listed:
        is_closed = annotation.get("type") == "freehand" and annotation.findtext("closed", "1").strip() != "0"
        return joined(glass.pixels(np.array(listed)), closed=is_closed)
    centre = np.array(point(annotation))
    if annotation.get("type") == "circle":
        square = centre + decimal(annotation.findtext("radius", "")) * _UNIT_SQUARE
        return joined(ellipse(glass.pixels(square)), closed=True)
    return shapely.Point(glass.pixels(centre))


def _with_loops_filled(lines: list[Roi]) -> list[Roi]:
    """Turn the freehand lines that together close a loop into areas, and keep the other lines."""
    loops = [
        chain for chain in join_strokes([shapely.get_coordinates(roi.outline) for roi in lines]) if chain.is_closed
    ]
    areas = [(loop, checked(joined(loop.points, closed=True))) for loop in loops]
    filled = {stroke for loop, area in areas if area.area for stroke in loop.strokes}
    return [
        *(replace(lines[loop.strokes[0]], outline=area) for loop, area in areas if area.area),
        *(line for stroke, line in enumerate(lines) if stroke not in filled),
    ]
