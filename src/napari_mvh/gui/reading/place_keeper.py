"""Remembering the open folder, slide and view, so that the window can reopen there."""

from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
from qtpy.QtCore import QObject

from napari_mvh.gui.background.closing import when_closed
from napari_mvh.gui.layers.stacking import slide_layers
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.gui.widgets.basic import Delayed
from napari_mvh.results.store.window_memory import LastPlace
from napari_mvh.workflows.samples import model_for_sample

_REST_MS = 1000


class PlaceKeeper(QObject):
    def __init__(
        self, viewer: napari.Viewer, current: CurrentSlide, worklist: Worklist, model: Callable[[], str]
    ) -> None:
        super().__init__(current)
        self._viewer = viewer
        self._current = current
        self._worklist = worklist
        self._model = model
        self._unsaved = unsaved = list[LastPlace]()

        def save() -> None:
            """Write the last place. This uses no Qt object, so it still works while the window is being destroyed."""
            if unsaved:
                unsaved.pop().keep()

        self.save = save
        self._rest = Delayed(self, save, _REST_MS)
        when_closed(self, save)
        viewer.scene.camera.events.zoom.connect(self._record_view)
        viewer.scene.camera.events.center.connect(self._record_view)
        viewer.layers.events.removing.connect(self._save_now)  # napari removes the layers when it closes.
        current.selection_changed.connect(self._record_view)
        worklist.listed.connect(self._on_folder)

    def return_to(self, place: LastPlace, open_slide: Callable[[Path], object]) -> None:
        """Bring back the slide, the view and the selection, unless the user has opened another slide meanwhile."""
        if self._current.frame is not None:
            return
        if place.slide is not None and place.slide.exists():
            open_slide(place.slide)
        self._worklist.choose(place.entry)
        frame = self._current.frame
        if frame is not None and place.zoom is not None:
            self._viewer.scene.camera.center = tuple(frame.to_world(np.array(place.centre)))
            self._viewer.scene.camera.zoom = place.zoom
            self._current.select(next((roi for roi in self._current.rois if roi.id == place.selected), None))

    def _save_now(self) -> None:
        self.save()

    def _on_folder(self) -> None:
        if self._own_folder is not None:
            self._save_soon()
            self._record_view()

    @property
    def _own_folder(self) -> Path | None:
        listing = self._worklist.listing
        return None if listing is None or model_for_sample(listing.folder) else listing.folder

    def _record_view(self) -> None:
        frame = self._current.frame
        # A sample is not remembered, so that the window reopens at the user's own work.
        if frame is None or not slide_layers(self._viewer) or model_for_sample(frame.path):
            return
        camera = self._viewer.scene.camera
        self._save_soon(
            entry=self._worklist.open_name,
            slide=None if self._worklist.open_name else frame.path.absolute(),
            centre=frame.to_slide(np.array(camera.center)).tolist(),
            zoom=camera.zoom,
            selected="" if self._current.selected is None else self._current.selected.id,
        )

    def _save_soon(self, **view: object) -> None:
        self._unsaved[:] = [LastPlace.model_validate({"folder": self._own_folder, "model": self._model(), **view})]
        self._rest.start()
