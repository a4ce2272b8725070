"""napari's shapes as ROIs."""

from typing import Any

import numpy as np
import shapely
from napari.utils.transforms import Affine

from napari_mvh.arrays import Floats
from napari_mvh.gui.frame import Frame
from napari_mvh.regions.polygons import Area, from_path
from napari_mvh.regions.roi import Roi

_ELLIPSE_VERTICES = 128


def shape_outline(corners: Floats, kind: str) -> Area:
    """Empty for lines and paths, which enclose nothing."""
    if kind == "ellipse":  # stored as the corners of its bounding parallelogram
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)[:, None]
        axes = (corners[1] - corners[0]) / 2, (corners[3] - corners[0]) / 2
        return from_path(corners.mean(0) + np.cos(angles) * axes[0] + np.sin(angles) * axes[1])
    return from_path(corners) if kind in ("polygon", "rectangle") else shapely.MultiPolygon()


def rois_of(data: list[Floats], state: dict[str, Any], frame: Frame) -> list[Roi]:
    """One ROI for each shape of a layer, from the data and state that napari hands to a writer."""
    placement = Affine(**{name: state[name] for name in ("scale", "translate", "rotate", "shear")})
    to_world = Affine(affine_matrix=np.asarray(state["affine"])).compose(placement)
    features, rois = state["features"], []
    for index, (vertices, kind) in enumerate(zip(data, state["shape_type"], strict=True)):
        name, score, source = (
            features[key].iloc[index] if key in features else None for key in ("class", "score", "source")
        )
        red, green, blue = (round(255 * float(channel)) for channel in state["edge_color"][index][:3])
        rois.append(
            Roi(
                shape_outline(frame.to_slide(to_world(np.asarray(vertices, float))), kind),
                name if isinstance(name, str) else "",
                float(score) if isinstance(score, float | np.floating) and np.isfinite(score) else None,
                "model" if source == "model" else "person",
                (red, green, blue),
            )
        )
    return rois
