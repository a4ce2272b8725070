"""Remembering where the reviewer is, so that the next sitting starts there."""

from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
from qtpy.QtCore import QObject

from napari_mvh.gui.background.closing import when_closed
from napari_mvh.gui.plugin.reader import slide_layers
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.gui.widgets.basic import delayed
from napari_mvh.results.store.window_memory import LastPlace
from napari_mvh.workflows.samples import PHANTOM_NAME

_REST_MS = 1000


class PlaceKeeper(QObject):
    def __init__(
        self, viewer: napari.Viewer, current: CurrentSlide, worklist: Worklist, model: Callable[[], str]
    ) -> None:
        super().__init__()
        self.setParent(current)  # type: ignore[arg-type, unused-ignore]
        self._viewer = viewer
        self._current = current
        self._worklist = worklist
        self._model = model
        self._unsaved = unsaved = list[LastPlace]()

        def save() -> None:
            """It touches nothing of Qt's, so that it still works while the window is being destroyed."""
            if unsaved:
                unsaved.pop().keep()

        self.save = save
        self._rest = delayed(self, save, _REST_MS)
        when_closed(self, save)
        viewer.scene.camera.events.zoom.connect(self._note)
        viewer.scene.camera.events.center.connect(self._note)
        viewer.layers.events.removing.connect(self._save_now)  # as when napari closes
        current.selection_changed.connect(self._note)
        worklist.listed.connect(self._note_folder)

    def return_to(self, place: LastPlace, open_slide: Callable[[Path], object]) -> None:
        """Bring back the slide, the view and the selection, unless the user has opened another slide meanwhile."""
        if self._current.frame is not None:
            return
        if place.slide is not None and place.slide.exists():
            open_slide(place.slide)
        self._worklist.choose(place.entry)
        self._restore_view(place)

    def _restore_view(self, place: LastPlace) -> None:
        frame = self._current.frame
        if frame is not None and place.zoom is not None:
            self._viewer.scene.camera.center = tuple(frame.to_world(np.array(place.centre)))
            self._viewer.scene.camera.zoom = place.zoom
            self._current.select(next((roi for roi in self._current.rois if roi.id == place.selected), None))

    def _save_now(self) -> None:
        self.save()

    def _note_folder(self) -> None:
        self._keep()
        self._note()

    def _note(self) -> None:
        frame = self._current.frame
        # After a demonstration, a user's own slides must not meet the phantom's model.
        if frame is None or not slide_layers(self._viewer) or frame.path.stem == PHANTOM_NAME:
            return
        camera = self._viewer.scene.camera
        self._keep(
            entry=self._worklist.open_name,
            slide=None if self._worklist.open_name else frame.path.absolute(),
            centre=frame.to_slide(np.array(camera.center)).tolist(),
            zoom=camera.zoom,
            selected="" if self._current.selected is None else self._current.selected.id,
        )

    def _keep(self, **view: object) -> None:
        listing = self._worklist.listing
        folder = None if listing is None else listing.folder
        self._unsaved[:] = [LastPlace.model_validate({"folder": folder, "model": self._model(), **view})]
        self._rest.start()
