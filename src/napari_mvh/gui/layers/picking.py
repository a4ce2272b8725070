"""Selecting outlines by clicking on the slide."""

from collections.abc import Iterator
from typing import Any

import napari
import numpy as np
import shapely
from qtpy.QtCore import QObject

from napari_mvh.gui.layers.pen import is_click
from napari_mvh.gui.layers.roi_layer import RoiLayer
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.frame import PEN_KEY
from napari_mvh.regions.editing import roi_at

_REACH_SCREEN_PX = 6


class Picking(QObject):
    """A click selects the outline under it. With Shift, it adds that outline to the selection or takes it out."""

    def __init__(self, viewer: napari.Viewer, current: CurrentSlide, rois: RoiLayer) -> None:
        super().__init__(current)
        self._viewer = viewer
        self._current = current
        self._rois = rois
        current.opened.connect(self._listen_while_open)

    def _listen_while_open(self) -> None:
        callbacks = self._viewer.mouse_drag_callbacks
        if self._on_press in callbacks:
            callbacks.remove(self._on_press)
        if self._current.frame is not None:
            callbacks.append(self._on_press)

    def _on_press(self, viewer: napari.Viewer, event: Any) -> Iterator[None]:
        current, active = self._current, viewer.layers.selection.active
        is_tool_in_use = active is not None and (PEN_KEY in active.metadata or active.mode != "pan_zoom")
        if is_tool_in_use or event.button != 1 or self._rois.layer is None or not self._rois.layer.visible:
            return
        world, adds = np.array(event.position), "Shift" in event.modifiers
        if (yield from is_click(event)) and (frame := current.frame) is not None:
            roi = roi_at(current.rois, shapely.Point(frame.to_slide(world)), frame.slide_px(viewer, _REACH_SCREEN_PX))
            if not adds:
                current.select(roi)
            elif roi is not None:
                others = [each for each in current.selection if each is not roi]
                current.select_all(others if len(others) < len(current.selection) else [*others, roi])
