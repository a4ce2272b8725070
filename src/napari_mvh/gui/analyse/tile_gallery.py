"""Rows of tile thumbnails with captions. A click on one shows that tile on the slide."""

from collections.abc import Mapping

import napari
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QToolButton, QWidget

from napari_mvh.arrays import Integers
from napari_mvh.features.bag import Layout
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import Text, empty_layout, icon, row, stack
from napari_mvh.slides.reduced import picture_of

_ROW_PX = 324


class TileGallery(QWidget):
    def __init__(self, viewer: napari.Viewer, current: CurrentSlide, tiles_in_a_row: int = 6) -> None:
        super().__init__()
        self._tiles_in_a_row = tiles_in_a_row
        self._viewer = viewer
        self._current = current
        self._reader = CallQueue(self)
        self._lines = stack(self)
        self.tiles: dict[str, list[QToolButton]] = {}

    def clear(self) -> None:
        self._reader.drop()
        self.tiles = {}
        empty_layout(self._lines)

    def present(self, layout: Layout, rows_by_caption: Mapping[str, Integers]) -> None:
        self.clear()
        for caption, rows in rows_by_caption.items():
            self.add(caption, Text(caption, "quiet"), layout, rows)

    def add(self, name: str, heading: QWidget, layout: Layout, rows: Integers) -> None:
        corners = layout.coords[rows].tolist()
        self.tiles[name] = [self._tile((x, y, x + layout.tile_size[0], y + layout.tile_size[1])) for x, y in corners]
        self._lines.addWidget(heading)
        for start in range(0, len(corners), self._tiles_in_a_row):
            tiles = self.tiles[name][start : start + self._tiles_in_a_row]
            self._lines.addWidget(row(*tiles, QWidget(), stretch=len(tiles)))

    def _tile(self, bounds: tuple[float, ...]) -> QToolButton:
        slide = self._current.slide
        frame = self._current.frame
        side_px = _ROW_PX // self._tiles_in_a_row
        made = QToolButton()
        assert slide is not None and frame is not None
        made.setStyleSheet("padding: 0; border: none;")
        made.setFixedSize(side_px, side_px)
        made.setIconSize(QSize(side_px, side_px))
        made.clicked.connect(lambda: frame.fly_to(self._viewer, bounds))
        self._reader.submit(
            lambda: picture_of(slide, bounds, 2 * side_px)[0], lambda pixels: made.setIcon(icon(pixels))
        )
        return made
