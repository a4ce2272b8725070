"""Turning a slide's layer, and keeping its frame and its overlays with it whoever has moved it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import napari
import numpy as np
from napari.layers import Image, Layer

from napari_mvh.arrays import Floats
from napari_mvh.gui.state.frame import FRAME_KEY, OVERLAY_KEY, SLIDE_KEY, Frame


def turn_view(viewer: napari.Viewer, slide: Image, turn: Floats) -> None:
    """Turn a slide and the user's own layers about the middle of the view. `turn` becomes the frame's `turn`."""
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


def follow_slide(viewer: napari.Viewer, slide: Image) -> None:
    """Give a slide's frame and the overlays the transform of the slide's layer."""
    frame: Frame = slide.metadata[FRAME_KEY]
    pose = _pose_of(slide, frame)
    has_changed, was_stretched = not _is_same(pose, frame.pose.matrix), frame.is_stretched
    frame.pose.matrix = pose
    if was_stretched or frame.is_stretched:  # napari's scale bar measures its world, and not the slide.
        viewer.canvas.overlays.scale_bar.visible = not frame.is_stretched
    for layer in viewer.layers:
        if OVERLAY_KEY in layer.metadata and not _is_same(layer.affine.affine_matrix, pose):
            with _without_slicing(viewer), layer.events.set_data.blocker():  # Its mesh or texture stays the same.
                layer.affine = pose
    if has_changed:
        frame.pose.changed()


def follow_overlay(slide: Image, overlay: Layer) -> None:
    """Move a slide with an overlay that the user drags, since napari's transform tool acts on the active layer.

    Other changes are not followed. napari's command to rotate all layers would otherwise turn the slide twice.
    """
    pose = slide.metadata[FRAME_KEY].pose.matrix
    if overlay.mode == "transform" and not _is_same(overlay.affine.affine_matrix, pose):
        _move(slide, overlay.affine.affine_matrix @ np.linalg.inv(pose))


def take_over_flips(viewer: napari.Viewer, slide: Image) -> None:
    """Replace napari's swapped axes or flipped camera with a turn that looks the same, which every tool follows."""
    frame: Frame = slide.metadata[FRAME_KEY]
    if viewer.dims.order == (1, 0):
        viewer.dims.order = (0, 1)
        turn_view(viewer, slide, frame.turn[::-1])
    vertical, horizontal = viewer.scene.camera.orientation2d
    flips = np.diag([1 if horizontal == "right" else -1, 1 if vertical == "down" else -1])
    if (flips < 0).any():
        viewer.scene.camera.orientation2d = ("down", "right")
        turn_view(viewer, slide, flips @ frame.turn)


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
