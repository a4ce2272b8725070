"""Converting between napari's shapes and ROIs."""

from typing import Any

import numpy as np
import shapely
from napari.utils.transforms import Affine

from napari_mvh.arrays import Floats
from napari_mvh.gui.state.frame import Frame
from napari_mvh.regions.polygons import ellipse, from_path, to_path
from napari_mvh.regions.roi import Roi

_POINT_RADIUS_PX = 16


def shape_outline(corners: Floats, kind: str) -> shapely.Geometry:
    """Return the outline of one of napari's shapes. `corners` are (x, y)."""
    if kind in ("line", "path"):
        return shapely.LineString(corners.round(2))
    return from_path(ellipse(corners) if kind == "ellipse" else corners)


def shape_of(roi: Roi) -> tuple[Floats, str]:
    """Return an ROI's vertices as (row, column), and its kind of shape. A point becomes a small circle."""
    if roi.is_area:
        return to_path(roi.outline)[:, ::-1], "polygon"
    vertices = shapely.get_coordinates(roi.drawn)[:, ::-1]
    if roi.drawn.length:
        return vertices, "path"
    return vertices[0] + _POINT_RADIUS_PX * np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]), "ellipse"


def rois_of(data: list[Floats], state: dict[str, Any], frame: Frame) -> list[Roi]:
    """Convert each shape of a user's own layer to an ROI. `data` and `state` are what napari gives a writer."""
    placement = Affine(**{name: state[name] for name in ("scale", "translate", "rotate", "shear")})
    to_world = Affine(affine_matrix=np.asarray(state["affine"])).compose(placement)
    features = state["features"]
    rois = []
    for index, (vertices, kind) in enumerate(zip(data, state["shape_type"], strict=True)):
        name = features["class"].iloc[index] if "class" in features else None
        red, green, blue = (round(255 * float(channel)) for channel in state["edge_color"][index][:3])
        outline = shape_outline(frame.to_slide(to_world(np.asarray(vertices, float))), kind)
        rois.append(Roi(outline, name if isinstance(name, str) else "", colour=(red, green, blue)))
    return rois
