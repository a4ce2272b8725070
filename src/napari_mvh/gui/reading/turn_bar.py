"""The tool bar's controls for turning and mirroring the view."""

from functools import partial

import napari
import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractSpinBox, QSpinBox, QWidget
from superqt.utils import signals_blocked

from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.layers.stacking import slide_layers
from napari_mvh.gui.layers.turning import turn_view
from napari_mvh.gui.reading.keys import Key
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import button, row, stack
from napari_mvh.results.store.window_memory import Orientation

_QUARTER_DEGREES = 90
_STEP_DEGREES = 5


class TurnBar(QWidget):
    def __init__(self, viewer: napari.Viewer, current: CurrentSlide) -> None:
        super().__init__()
        self._viewer = viewer
        self._current = current
        self._saver = CallQueue(self)
        self.left_button = button("↺", partial(self._turn_by, -_QUARTER_DEGREES), "Turn a quarter to the left.")
        self.right_button = button("↻", partial(self._turn_by, _QUARTER_DEGREES), "Turn a quarter to the right.")
        self.angle = QSpinBox()
        self.angle.setRange(-360, 360)
        self.angle.setSingleStep(_STEP_DEGREES)
        self.angle.setSuffix("°")
        self.angle.setKeyboardTracking(False)
        self.angle.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
        self.angle.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.angle.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.angle.setStyleSheet("min-width: 36px; max-width: 36px; padding: 1px 2px;")
        self.angle.setToolTip("Type an angle, or turn the mouse wheel here. Saved outlines are not changed.")
        self.mirror_button = button("Mirror", self._mirror, "Swap left and right.", checkable=True)
        self.reset_button = button("Upright", lambda: self._show(0, False), "Show the slide as it was scanned.")
        stack(self, row(self.left_button, self.angle, self.right_button, self.mirror_button, self.reset_button))
        self.angle.valueChanged.connect(lambda degrees: self._show(degrees, self._orientation[1]))
        self.angle.editingFinished.connect(self.angle.clearFocus)  # The review's keys work only outside a field.
        current.opened.connect(self._on_open)
        current.turned.connect(self._refresh)
        self._refresh()

    def keys(self) -> list[Key]:
        return [
            Key("Ctrl+Right", "Turn the view a quarter to the right", self.right_button.click),
            Key("Ctrl+Left", "Turn the view a quarter to the left", self.left_button.click),
            Key("Ctrl+Down", "Mirror the view", self.mirror_button.click),
            Key("Ctrl+Up", "Show the slide upright", self.reset_button.click),
        ]

    def _on_open(self) -> None:
        """Show a slide as it was last turned, so that sections which were lined up stay so."""
        self._refresh()
        self._saver.wait()
        last = Orientation.recall(self._current.key) if self._current.key else Orientation()
        if last != Orientation() and not self.reset_button.isEnabled():
            self._show(last.degrees, last.is_mirrored)

    def _turn_by(self, degrees: float) -> None:
        angle, is_mirrored = self._orientation
        self._show(angle + degrees, is_mirrored)

    def _mirror(self) -> None:
        """Swap the left and right of what is on the screen, however it is turned."""
        angle, is_mirrored = self._orientation
        self._show(-angle, not is_mirrored)

    @property
    def _orientation(self) -> tuple[float, bool]:
        """The clockwise angle in degrees, and whether the slide was mirrored before it was turned."""
        turn = np.eye(2) if self._current.frame is None else self._current.frame.turn
        return float(np.degrees(np.arctan2(-turn[0, 1], turn[1, 1]))), bool(np.linalg.det(turn) < 0)

    def _show(self, degrees: float, is_mirrored: bool) -> None:
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        for slide in slide_layers(self._viewer)[-1:]:
            turn_view(self._viewer, slide, np.array([(cos, -sin), (sin, cos)]) * (-1 if is_mirrored else 1, 1))
        if self._current.key:
            self._saver.submit(partial(Orientation(degrees=degrees, is_mirrored=is_mirrored).keep, self._current.key))
        self._refresh()

    def _refresh(self) -> None:
        frame = self._current.frame
        angle, is_mirrored = self._orientation
        self.setEnabled(frame is not None)
        with signals_blocked(self.angle):
            self.angle.setValue(180 - round(180 - angle) % 360)
        self.mirror_button.setChecked(is_mirrored)
        self.reset_button.setEnabled(frame is not None and not np.allclose(frame.pose.matrix, np.eye(3), atol=1e-6))
