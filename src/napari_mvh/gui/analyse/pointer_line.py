"""The status line, which describes the tile under the pointer or the active tool."""

import napari
import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QSizePolicy

from napari_mvh.gui.analyse.experts_view import ExpertsView
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import Delayed, Text
from napari_mvh.results.wording import score

_HINT_MS = 4000


class PointerLine(Text):
    def __init__(self, viewer: napari.Viewer, current: CurrentSlide, experts: ExpertsView) -> None:
        super().__init__(" ", "quiet")
        self._current = current
        self._experts = experts
        self.setWordWrap(False)  # A line that changed height would make the panel jump as the pointer moves.
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._pointer = viewer.cursor
        self._hint_lasts = Delayed(self, self._on_pointer, _HINT_MS)
        viewer.cursor.events.position.connect(self._on_pointer)
        current.opened.connect(lambda: self.hint(""))

    def hint(self, text: str) -> None:
        self.setText(text or " ")
        self._hint_lasts.start() if text else self._hint_lasts.stop()

    def _on_pointer(self) -> None:
        analysis = self._current.analysis
        frame = self._current.frame
        if self._hint_lasts.isActive() or QApplication.mouseButtons() != Qt.MouseButton.NoButton:
            return
        if analysis is None or analysis.layout is None or analysis.output is None or frame is None:
            self.setText(" ")
            return
        row = analysis.layout.row_at(frame.to_slide(np.array(self._pointer.position)))
        if row is None:
            self.setText("There is no analysed tile here.")
            return
        parts = [f"{name} {score(analysis.scores(name)[row])}" for name in analysis.card.findings]
        if analysis.output.experts is not None and not self._experts.isHidden():
            parts.append(f"expert {analysis.output.experts[-1, row]}")
        flags = {"unfamiliar": analysis.unfamiliar, "blurred": analysis.blurred}
        parts += [name for name, flagged in flags.items() if flagged is not None and flagged[row]]
        self.setText("This tile: " + "  ·  ".join(parts))
