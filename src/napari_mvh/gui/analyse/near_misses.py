"""Visiting the near misses: the highest-scoring areas that lie outside every ROI."""

import napari
import shapely
import shapely.affinity
from qtpy.QtCore import QObject

from napari_mvh.gui.layers.line_layer import LineLayer
from napari_mvh.gui.layers.slide_layer import read_towards
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import Text, button
from napari_mvh.results import wording
from napari_mvh.results.suspects import Suspect, suspects

_FIELD_TILES = 2.5


class NearMisses(QObject):
    """Steps through the near misses. `FindingsView` places its `button` and `status`."""

    def __init__(self, viewer: napari.Viewer, current: CurrentSlide) -> None:
        super().__init__(current)
        self._viewer = viewer
        self._current = current
        self.button = button("Near misses (Q)", lambda: self.step(1), "Visit the highest scores outside the findings.")
        self.status = Text(style="warning")
        self.marker = LineLayer(viewer, current, "Near miss")
        self.places: list[Suspect] = []
        self._index = -1
        current.analysis_changed.connect(self.end)
        self.end()

    @property
    def is_under_way(self) -> bool:
        return self._index >= 0

    def step(self, by: int) -> None:
        analysis = self._current.analysis
        frame = self._current.frame
        if analysis is None or frame is None or not self.button.isEnabled():
            return
        if not self.is_under_way:
            self.places = suspects(analysis, self._current.rois)
        self._index += by
        if not 0 <= self._index < len(self.places):
            self.end()
            self.status.say("That was the last near miss." if self.places else "All the tissue lies within findings.")
            self.status.setVisible(by > 0)
            return
        place = self.places[self._index]
        tile = shapely.box(*place.bounds)
        self._current.select(None)
        frame.fly_to(self._viewer, _field_around(place), least_px=0)
        for coming in self.places[self._index + 1 :][:1]:
            read_towards(self._viewer, frame.view_of(self._viewer, _field_around(coming), least_px=0))
        self.marker.show(list(tile.exterior.coords))
        self.status.say(
            f"Near miss {self._index + 1} of {len(self.places)} has the score {wording.score(place.score)}. "
            "Press N for the next, or Y to outline this one."
        )

    def end(self) -> None:
        analysis = self._current.analysis
        self.button.setEnabled(analysis is not None and analysis.is_scored and analysis.card.task.is_focal)
        self._index = -1
        self.status.say("")
        self.marker.clear()


def _field_around(place: Suspect) -> tuple[float, ...]:
    return shapely.affinity.scale(shapely.box(*place.bounds), _FIELD_TILES, _FIELD_TILES).bounds
