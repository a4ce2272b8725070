"""Keeping napari's layers in order: one slide shows at a time, and the overlays lie above it and turn with it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Layer
from qtpy.QtCore import QTimer

from napari_mvh.arrays import Floats
from napari_mvh.gui.layers.redrawing import only_moved
from napari_mvh.gui.state.frame import FRAME_KEY, OVERLAY_KEY, SLIDE_KEY, Frame

_SET_ASIDE_KEY = "napari_mvh_set_aside"
"""This key marks a slide that is hidden only because another was opened over it."""
_TRANSFORM_EVENTS = ("affine", "rotate", "scale", "shear", "translate")


def slide_layers(viewer: napari.Viewer) -> list[Image]:
    """Return the layers that hold slides. The last is the open slide."""
    return [layer for layer in viewer.layers if SLIDE_KEY in layer.metadata]


def fit_to_slide(viewer: napari.Viewer) -> None:
    viewer.reset_view(layers=slide_layers(viewer)[-1:] or None)


def turn_view(viewer: napari.Viewer, turn: Floats) -> None:
    """Turn the open slide and all other layers about the middle of the view. `turn` becomes the frame's `turn`."""
    for slide in slide_layers(viewer)[-1:]:
        frame: Frame = slide.metadata[FRAME_KEY]
        middle = frame.to_slide(np.array(viewer.scene.camera.center))
        pose = np.eye(3)
        pose[:2, :2] = turn[::-1, ::-1]
        change = pose @ np.linalg.inv(frame.pose.matrix)
        with _without_slicing(viewer):
            for layer in viewer.layers:
                if layer is slide or not layer.metadata.keys() & {SLIDE_KEY, OVERLAY_KEY}:
                    _move(layer, change)
        viewer.scene.camera.center = tuple(frame.to_world(middle))


class Stacking:
    """Listens to all events of a viewer's layers. It works without the panel too."""

    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer
        self._is_due = False

    @classmethod
    def start(cls, viewer: napari.Viewer) -> None:
        if not any(isinstance(callback, cls) for callback in viewer.layers.events.callbacks):
            stacking = cls(viewer)
            viewer.layers.events.connect(stacking)
            viewer.dims.events.order.connect(stacking._arrange_soon)
            viewer.scene.camera.events.orientation.connect(stacking._arrange_soon)
            stacking._follow_slide()
            stacking._arrange_soon()

    def __call__(self, event: Any) -> None:
        if event.type in ("inserted", "removed", "reordered"):
            self._follow_slide()
            self._arrange_soon()
        elif event.type == "visible" and SLIDE_KEY in event.sources[0].metadata:
            self._arrange_soon()
        elif event.type == "affine" and OVERLAY_KEY in event.sources[0].metadata:
            self._follow_overlay(event.sources[0])
        elif event.type in _TRANSFORM_EVENTS and SLIDE_KEY in event.sources[0].metadata:
            self._follow_slide()

    def _follow_slide(self) -> None:
        """Give the frame and the overlays the open slide's transform, whoever has changed it."""
        for slide in slide_layers(self._viewer)[-1:]:
            frame: Frame = slide.metadata[FRAME_KEY]
            pose = _pose_of(slide, frame)
            has_changed = not _is_same(pose, frame.pose.matrix)
            was_stretched = frame.is_stretched
            frame.pose.matrix = pose
            if frame.is_stretched != was_stretched:  # napari's scale bar measures its world, and not the slide.
                self._viewer.canvas.overlays.scale_bar.visible = was_stretched
            for layer in self._viewer.layers:
                if OVERLAY_KEY in layer.metadata and not _is_same(layer.affine.affine_matrix, pose):
                    with _without_slicing(self._viewer), only_moved(layer):
                        layer.affine = pose
            if has_changed:
                frame.pose.changed()

    def _follow_overlay(self, overlay: Layer) -> None:
        """Move the slide with an overlay that the user drags, since napari's transform tool acts on the active layer.

        Any other change is taken back. napari's command to rotate all layers would otherwise turn an overlay twice.
        """
        for slide in slide_layers(self._viewer)[-1:]:
            pose = slide.metadata[FRAME_KEY].pose.matrix
            if overlay.mode == "transform" and not _is_same(overlay.affine.affine_matrix, pose):
                _move(slide, overlay.affine.affine_matrix @ np.linalg.inv(pose))
        self._follow_slide()

    def _arrange_soon(self) -> None:
        if not self._is_due:  # The list of layers must not be changed from within its own events.
            self._is_due = True
            QTimer.singleShot(0, self._arrange)

    def _arrange(self) -> None:
        self._is_due = False
        layers = self._viewer.layers
        if not (slides := slide_layers(self._viewer)):
            return
        *others, top = slides
        _take_over_flips(self._viewer, top.metadata[FRAME_KEY])
        # The user goes back to an earlier slide by making it visible. In napari's grid, no slide covers another.
        shown = [] if self._viewer.canvas.grid.enabled else [slide for slide in others if slide.visible]
        if wanted := [slide for slide in shown if _SET_ASIDE_KEY in slide.metadata]:
            layers.move(layers.index(wanted[-1]), layers.index(top) + 1)
            return  # The move is an event, which brings us here again.
        for slide in shown:
            slide.metadata[_SET_ASIDE_KEY] = True
            slide.visible = False
        if (is_back := top.metadata.pop(_SET_ASIDE_KEY, False)) or shown:
            top.visible = top.visible or is_back
            fit_to_slide(self._viewer)
        place = layers.index(top)
        if buried := [index for index in range(place) if OVERLAY_KEY in layers[index].metadata]:
            layers.move_multiple(buried, place + 1)


def _take_over_flips(viewer: napari.Viewer, frame: Frame) -> None:
    """Replace napari's swapped axes or flipped camera with a turn that looks the same, which every tool follows."""
    if viewer.dims.order == (1, 0):
        viewer.dims.order = (0, 1)
        turn_view(viewer, frame.turn[::-1])
    vertical, horizontal = viewer.scene.camera.orientation2d
    flips = np.diag([1 if horizontal == "right" else -1, 1 if vertical == "down" else -1])
    if (flips < 0).any():
        viewer.scene.camera.orientation2d = ("down", "right")
        turn_view(viewer, flips @ frame.turn)


@contextmanager
def _without_slicing(viewer: napari.Viewer) -> Iterator[None]:
    """Keep napari from slicing every layer again whenever one moves. That is needless if there are only two axes."""
    with ExitStack() as blockers:
        for emitter in (viewer.dims.events.point, viewer.dims.events.current_step) if viewer.dims.ndim == 2 else ():
            blockers.enter_context(emitter.blocker())
        yield


def _pose_of(slide: Image, frame: Frame) -> Floats:
    """Return the transform from where the frame alone would place a slide to where its layer is."""
    pixels = np.array([(0, 0), (1e4, 0), (0, 1e4)])
    upright = np.c_[pixels * frame.scale, np.ones(3)]
    actual = np.c_[[slide.data_to_world(pixel) for pixel in pixels], np.ones(3)]
    return np.linalg.solve(upright, actual).T.round(12)


def _is_same(one: Floats, other: Floats) -> bool:
    return np.allclose(one, other, rtol=1e-9, atol=1e-9)


def _move(layer: Layer, change: Floats) -> None:
    """Apply a transform of the last two axes to a layer, which may have more."""
    matrix = np.eye(layer.ndim + 1)
    matrix[-3:, -3:] = change
    layer.affine = (matrix @ layer.affine.affine_matrix).round(12)
