"""Remembering where the reviewer is, so that the next sitting starts there."""

from collections.abc import Callable

import napari
import numpy as np
from qtpy.QtCore import QObject

from napari_mvh.gui.background.closing import when_closed
from napari_mvh.gui.plugin.reader import slide_layers
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.gui.widgets.basic import delayed
from napari_mvh.results.store.window_memory import LastPlace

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
        worklist.listed.connect(self._note)

    def return_to(self, place: LastPlace) -> None:
        """Bring back the view and the selection, on the slide that has just been opened again."""
        frame = self._current.frame
        if frame is not None and place.zoom is not None:
            self._viewer.scene.camera.center = tuple(frame.to_world(np.array(place.centre)))
            self._viewer.scene.camera.zoom = place.zoom
            self._current.select(next((roi for roi in self._current.rois if roi.id == place.selected), None))

    def _save_now(self) -> None:
        self.save()

    def _note(self) -> None:
        frame = self._current.frame
        listing = self._worklist.listing
        folder = None if listing is None else listing.folder
        if frame is not None and slide_layers(self._viewer):
            camera = self._viewer.scene.camera
            entry = self._worklist.open_name
            place = LastPlace(
                folder=folder,
                entry=entry,
                slide=None if entry else frame.path.absolute(),
                model=self._model(),
                centre=tuple(frame.to_slide(np.array(camera.center)).tolist()),
                zoom=camera.zoom,
                selected="" if self._current.selected is None else self._current.selected.id,
            )
        elif frame is None and folder is not None:
            place = LastPlace(folder=folder, model=self._model())
        else:
            return
        self._unsaved[:] = [place]
        self._rest.start()
