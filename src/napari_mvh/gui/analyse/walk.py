"""The walk through the most suspicious places that are no findings."""

import napari
import shapely
import shapely.affinity
from qtpy.QtCore import QObject

from napari_mvh.gui.layers.line_layer import LineLayer
from napari_mvh.gui.plugin.reader import read_towards
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import Text, button
from napari_mvh.results import wording
from napari_mvh.results.suspects import Suspect, suspects

_FIELD_TILES = 2.5


class Walk(QObject):
    """The findings' view places `button` and `status`."""

    def __init__(self, viewer: napari.Viewer, current: CurrentSlide) -> None:
        super().__init__()
        self.setParent(current)  # type: ignore[arg-type, unused-ignore]
        self._viewer = viewer
        self._current = current
        self.button = button("Below it (Q)", lambda: self.step(1), "Walk through the best places below the threshold")
        self.status = Text(style="warning")
        self.marker = LineLayer(viewer, current, "Place below the threshold")
        self.places: list[Suspect] = []
        self._place = -1
        current.analysis_changed.connect(self.end)
        self.end()

    @property
    def is_under_way(self) -> bool:
        return self._place >= 0

    def step(self, by: int) -> None:
        analysis = self._current.analysis
        frame = self._current.frame
        if analysis is None or frame is None or not self.button.isEnabled():
            return
        if not self.is_under_way:
            self.places = suspects(analysis, self._current.rois)
        self._place += by
        if not 0 <= self._place < len(self.places):
            count = len(self.places)
            self.end()
            self.status.say(f"That was the last of {count} places." if count else "No tile is left outside the ROIs.")
            self.status.setVisible(by > 0)
            return
        place = self.places[self._place]
        tile = shapely.box(*place.bounds)
        self._current.select(None)
        frame.fly_to(self._viewer, _field_around(place), least_px=0)
        for coming in self.places[self._place + 1 :][:1]:
            read_towards(self._viewer, frame.view_of(self._viewer, _field_around(coming), least_px=0))
        self.marker.show(list(tile.exterior.coords))
        self.status.say(
            f"Place {self._place + 1} of {len(self.places)} outside the findings: score {wording.score(place.score)}. "
            "N goes on, and Y lets you outline it."
        )

    def end(self) -> None:
        analysis = self._current.analysis
        self.button.setEnabled(analysis is not None and analysis.is_scored and analysis.card.task.is_focal)
        self._place = -1
        self.status.say("")
        self.marker.clear()


def _field_around(place: Suspect) -> tuple[float, ...]:
    return shapely.affinity.scale(shapely.box(*place.bounds), _FIELD_TILES, _FIELD_TILES).bounds
