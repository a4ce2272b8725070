"""Converting between a slide's pixels and napari's world coordinates.

Slides, tiles and QuPath count (x, y) from pixel corners. napari counts (row, column) from pixel centres, in microns.
Turning or mirroring the view moves the layers in napari's world, and leaves the slide's own coordinates as they are.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Layer
from napari.utils.events import EventEmitter

from napari_mvh.arrays import Floats
from napari_mvh.progress import Viewport

SLIDE_KEY = "napari_mvh_slide"
"""The key of the `Slide` in a slide layer's metadata."""
FRAME_KEY = "napari_mvh_frame"
"""The key of the `Frame` in the metadata of a slide layer and of the layers drawn in its pixels."""
ROIS_KEY = "napari_mvh_rois"
"""The key, in the ROI layer's metadata, of a function that returns all the slide's ROIs."""
OVERLAY_KEY = "napari_mvh_overlay"
"""This key marks the plugin's layers that are drawn over the open slide."""
PEN_KEY = "napari_mvh_pen"
"""This key marks the layer that shows a stroke while it is drawn."""
_MICRONS_AT_1X = 10
"""The microns per screen pixel at 1×. Scanners call 0.25 µm 40×."""
_LEAST_FIELD_PX = 300
_SHARE_OF_VIEW = 0.6


class Pose:
    """How a slide is turned, mirrored and moved in napari's world. `Stacking` keeps it true to the slide's layer."""

    def __init__(self) -> None:
        self.matrix: Floats = np.eye(3)
        """An affine transform of (row, column), as napari's layers take it."""
        self.changed = EventEmitter(self, "changed")


@dataclass(frozen=True)
class Frame:
    """The coordinate system of one slide. `pixel_um` is None if its pixel size is unknown."""

    path: Path
    pixel_um: tuple[float, float] | None
    bounds_origin: tuple[int, int] = (0, 0)
    pose: Pose = field(default_factory=Pose, compare=False, repr=False)

    @property
    def turn(self) -> Floats:
        """The matrix that takes an (x, y) step on the slide, in microns, to a step on the screen at a zoom of 1."""
        return self.pose.matrix[1::-1, 1::-1]

    @property
    def is_stretched(self) -> bool:
        """Whether napari's transform tool has changed the slide's size or shape."""
        return not np.allclose(self.turn.T @ self.turn, np.eye(2), atol=0.01)

    def magnification(self, viewer: napari.Viewer) -> float:
        """Return the power at which the slide is shown. If it is stretched unevenly, that is the lower of the two."""
        return float(viewer.scene.camera.zoom * _MICRONS_AT_1X * np.linalg.norm(self.turn, -2))

    @property
    def scale(self) -> Floats:
        return np.array((self.pixel_um or (1.0, 1.0))[::-1])

    @property
    def units(self) -> tuple[str, str]:
        return ("um", "um") if self.pixel_um else ("pixel", "pixel")

    def raster(self, cell_size: tuple[float, float] = (1, 1), origin: tuple[float, float] = (0, 0)) -> dict[str, Any]:
        """Return the layer options for an array whose cells are `cell_size` slide pixels and start at `origin`."""
        cell = np.array(cell_size[::-1])
        translate = (np.array(origin[::-1]) + (cell - 1) / 2) * self.scale
        return {"scale": tuple(cell * self.scale), "translate": tuple(translate), "units": self.units}

    def vector(self) -> dict[str, Any]:
        """Return the layer options that make a vertex's (row, column) the slide's (y, x)."""
        return self.raster(origin=(-0.5, -0.5))

    def place(self, layer: Layer) -> None:
        """Give a slide layer or a layer of vertices this frame's scale, offset and units."""
        layer.metadata[FRAME_KEY] = self
        for name, value in (self.raster() if SLIDE_KEY in layer.metadata else self.vector()).items():
            if tuple(getattr(layer, name)) != value:
                setattr(layer, name, value)

    def to_world(self, points: Floats) -> Floats:
        upright = (np.asarray(points)[..., ::-1] - 0.5) * self.scale
        return upright @ self.pose.matrix[:2, :2].T + self.pose.matrix[:2, 2]

    def to_slide(self, world: Floats) -> Floats:
        upright = (np.asarray(world)[..., -2:] - self.pose.matrix[:2, 2]) @ np.linalg.pinv(self.pose.matrix[:2, :2]).T
        return (upright / self.scale + 0.5)[..., ::-1]

    def view_corners(self, viewer: napari.Viewer) -> Floats:
        """Return the slide's (x, y) at the canvas's corners, clockwise from the top left."""
        return self._corners(viewer, np.array(viewer.scene.camera.center[-2:]), viewer.scene.camera.zoom)

    def in_view(self, viewer: napari.Viewer) -> Viewport:
        """Return the smallest box of the slide that holds all that is on the screen."""
        return _box_around(self.view_corners(viewer))

    def _corners(self, viewer: napari.Viewer, centre: Floats, zoom: float) -> Floats:
        reach = np.array(viewer.canvas.size) / zoom / 2
        return self.to_slide(centre + reach * [(-1, -1), (-1, 1), (1, 1), (1, -1)])

    def slide_px(self, viewer: napari.Viewer, screen_px: float) -> float:
        """Convert a length on the screen to the slide's pixels, in which napari takes the width of lines."""
        return float(screen_px / viewer.scene.camera.zoom / self.scale[1] / np.hypot(*self.turn[:, 0]))

    def fly_to(self, viewer: napari.Viewer, bounds: tuple[float, ...], least_px: float = _LEAST_FIELD_PX) -> None:
        """Show a region with some tissue around it."""
        centre, zoom = self._camera_for(viewer, bounds, least_px)
        viewer.scene.camera.zoom = zoom  # The zoom is set first, or the new place would be read at the old zoom.
        viewer.scene.camera.center = tuple(centre)

    def view_of(self, viewer: napari.Viewer, bounds: tuple[float, ...], least_px: float = _LEAST_FIELD_PX) -> Viewport:
        """Return the view that `fly_to` would show."""
        return _box_around(self._corners(viewer, *self._camera_for(viewer, bounds, least_px)))

    def _camera_for(self, viewer: napari.Viewer, bounds: tuple[float, ...], least_px: float) -> tuple[Floats, float]:
        corners = self.to_world(corners_of(bounds))
        size = np.maximum(np.ptp(corners, axis=0), least_px * self.scale)
        return corners.mean(0), _SHARE_OF_VIEW * float(np.min(viewer.canvas.size / size))


def corners_of(bounds: tuple[float, ...]) -> Floats:
    left, top, right, bottom = bounds
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def _box_around(points: Floats) -> Viewport:
    left, top, right, bottom = np.r_[points.min(0), points.max(0)].tolist()
    return left, top, right, bottom
