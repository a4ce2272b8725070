"""Reading and writing ROIs in whichever format a file has, or a user wants."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeAlias

import shapely

from napari_mvh.errors import AnnotationError, SettingsError
from napari_mvh.files import write_csv
from napari_mvh.regions.formats import asap, imagescope
from napari_mvh.regions.formats.geojson import read_geojson, write_geojson
from napari_mvh.regions.formats.xml_files import parse_xml
from napari_mvh.regions.roi import Roi

Format: TypeAlias = Literal["geojson", "asap", "imagescope", "csv"]

_BY_SUFFIX: dict[str, Format] = {".geojson": "geojson", ".json": "geojson", ".xml": "asap", ".csv": "csv"}
_COLUMNS = (
    "roi",
    "name",
    "class",
    "score",
    "area_um2",
    "longest_diameter_um",
    "centre_x",
    "centre_y",
    "source",
    "review",
)


def read_annotations(path: Path, qupath_origin: tuple[int, int] = (0, 0)) -> list[Roi]:
    """The ROIs in a file, in the slide's own pixels. Only QuPath counts from the corner of the scanned area."""
    if path.suffix.lower() != ".xml":
        return read_geojson(path, qupath_origin)
    root = parse_xml(path)
    if root.tag == asap.ROOT_TAG:
        return asap.read_asap(root, path)
    if root.tag == imagescope.ROOT_TAG and root.find(".//V") is None:
        return imagescope.read_imagescope(root, path)
    raise AnnotationError("is XML, but neither ASAP's nor ImageScope's. Export it as one of those or as GeoJSON.", path)


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in _BY_SUFFIX:
        raise SettingsError(f"needs one of the suffixes {', '.join(_BY_SUFFIX)}, or a format.", path)
    return _BY_SUFFIX[path.suffix.lower()]


def write_annotations(
    path: Path,
    rois: Sequence[Roi],
    kind: Format,
    pixel_um: tuple[float, float] | None = None,
    qupath_origin: tuple[int, int] = (0, 0),
) -> list[str]:
    """Write ROIs in a format, and return warnings about what it could not hold."""
    if kind == "geojson":
        write_geojson(path, rois, pixel_um, qupath_origin)
    elif kind == "asap":
        asap.write_asap(path, rois)
    elif kind == "csv":
        write_csv(path, _COLUMNS, (_measurements(rank, roi, pixel_um) for rank, roi in enumerate(rois, 1)))
        return [] if pixel_um else ["Areas and diameters are empty, because the slide's pixel size is not known."]
    else:
        imagescope.write_imagescope(path, rois, pixel_um and pixel_um[0])
        points = sum(shapely.get_dimensions(roi.outline) == 0 for roi in rois)
        if points:
            return [f"{points} point annotations were left out, because ImageScope's format does not hold them."]
    return []


def _measurements(rank: int, roi: Roi, pixel_um: tuple[float, float] | None) -> list[object]:
    sizes = [round(roi.area_um2(pixel_um), 2), round(roi.diameter_um(pixel_um), 2)] if pixel_um else [None, None]
    centre = shapely.get_coordinates(roi.outline.centroid)[0].round(2).tolist()
    score = None if roi.score is None else round(roi.score, 6)
    return [rank, roi.name, roi.class_name, score, *sizes, *centre, roi.source, roi.state]
