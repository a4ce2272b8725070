"""Keeping napari's layers in order: one slide shows at a time, and the overlays lie above it and turn with it."""

from typing import Any

import napari
from napari.layers import Image
from qtpy.QtCore import QTimer

from napari_mvh.gui.layers.turning import follow_overlay, follow_slide, take_over_flips
from napari_mvh.gui.state.frame import OVERLAY_KEY, SLIDE_KEY

_SET_ASIDE_KEY = "napari_mvh_set_aside"
"""This key marks a slide that is hidden only because another was opened over it."""
_TRANSFORM_EVENTS = ("affine", "rotate", "scale", "shear", "translate")


def slide_layers(viewer: napari.Viewer) -> list[Image]:
    """Return the layers that hold slides. The last is the open slide."""
    return [layer for layer in viewer.layers if SLIDE_KEY in layer.metadata]


def fit_to_slide(viewer: napari.Viewer) -> None:
    viewer.reset_view(layers=slide_layers(viewer)[-1:] or None)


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
            for slide in slide_layers(self._viewer)[-1:]:
                follow_overlay(slide, event.sources[0])
            self._follow_slide()
        elif event.type in _TRANSFORM_EVENTS and SLIDE_KEY in event.sources[0].metadata:
            self._follow_slide()

    def _follow_slide(self) -> None:
        for slide in slide_layers(self._viewer)[-1:]:
            follow_slide(self._viewer, slide)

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
        take_over_flips(self._viewer, top)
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
