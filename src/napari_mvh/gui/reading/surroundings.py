"""Placing the panel's widgets outside its dock: in tool bars and the status bar, over the slide and beside it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import (
    QAbstractButton,
    QBoxLayout,
    QDockWidget,
    QMainWindow,
    QOpenGLWidget,
    QSizePolicy,
    QSlider,
    QToolBar,
    QWidget,
)

from napari_mvh.gui.reading.legend import Legend
from napari_mvh.gui.reading.overview import Overview
from napari_mvh.gui.reading.side_pane import SidePane
from napari_mvh.gui.reading.welcome import Welcome
from napari_mvh.gui.widgets.basic import button, row

_NAPARIS_DOCKS = ("layer controls", "layer list")
_NAPARIS_HINTS = "help status"
_MARGIN_PX = 12


class Bars(NamedTuple):
    """What goes above the slide, beside it, and below it in the status bar."""

    above: Sequence[QWidget]
    beside: QWidget
    below: QWidget


class Surroundings(QObject):
    def __init__(
        self,
        panel: QWidget,
        bars: Bars,
        overview: Overview,
        legend: Legend,
        side: SidePane,
        welcome: Welcome,
    ) -> None:
        super().__init__(panel)
        self._panel = panel
        self._overview = overview
        self._legend = legend
        self._side = side
        self._welcome = welcome
        self.layers_button = button("Layers", lambda: self.show_layers(self.layers_button.isChecked()))
        self.overview_button = button("Overview", lambda: overview.want(self.overview_button.isChecked()))
        self.side_button = button(
            "Side by side", self._on_side, "Show another level or an immunostain beside this one."
        )
        self.layers_button.setToolTip("Show napari's layer list and controls.")
        self.keys_button = button("Keys", lambda: None, "List the keyboard shortcuts (F1).")
        self.guide_button = button("Guide", welcome.guide.present, "Read the guide, or try the sample.")
        for switch in (self.layers_button, self.overview_button, self.side_button):
            switch.setCheckable(True)
        self.overview_button.setChecked(True)
        switches = row(self.overview_button, self.side_button, self.keys_button, self.guide_button)
        self.tool_bar = _tool_bar("View", self.layers_button, *bars.above, switches)
        self._outline_bar = _tool_bar("Outline tools", bars.beside)
        self._status = bars.below
        self._stow_parts()
        legend.resized.connect(self._place)

    def attach(self) -> None:
        """Move the widgets into napari's window, which the panel can find only once it is docked."""
        window = self._panel.parent()
        while window is not None and not isinstance(window, QMainWindow):
            window = window.parent()
        if self._window is not None or window is None or (centre := window.centralWidget()) is None:
            return
        window.addToolBar(self.tool_bar)
        window.addToolBar(Qt.ToolBarArea.LeftToolBarArea, self._outline_bar)
        if (status_bar := window.statusBar()) is not None:
            status_bar.insertWidget(0, self._status, 1)
        for part in (self.tool_bar, self._outline_bar, self._status):
            part.show()
        if isinstance(layout := centre.layout(), QBoxLayout):
            layout.setStretch(0, 1)
            layout.addWidget(self._side, 1)
        self._side.setVisible(self.side_button.isChecked())
        for part in (self._overview, self._legend, self._welcome):
            part.setParent(centre)
        self._overview.want(self.overview_button.isChecked())
        self._legend.refresh()
        centre.installEventFilter(self)
        for dock in self._docks:
            dock.visibilityChanged.connect(self._follow_docks)
        self._follow_docks()
        self._place()

    def detach(self) -> None:
        if self._window is not None:
            self.show_layers(True)
            for bar in (self._outline_bar, self.tool_bar):
                self._window.removeToolBar(bar)
            self._stow_parts()

    def arrange_for_reading(self) -> None:
        self.attach()
        self.show_layers(False)
        self._welcome.greet()

    def focus_slide(self) -> None:
        """Give the slide the keyboard focus, so that shortcuts are not typed into a comment and Space pans."""
        centre = None if self._window is None else self._window.centralWidget()
        if centre is not None and (canvas := centre.findChild(QOpenGLWidget)) is not None:
            canvas.setFocus()

    def show_layers(self, shown: bool) -> None:
        for dock in self._docks:
            dock.setVisible(shown)
        self._follow_docks()

    def eventFilter(self, _watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._place()
        return False

    @property
    def _window(self) -> QMainWindow | None:
        """The window is looked up each time, because a stored reference would keep a closed viewer in memory."""
        window = self.tool_bar.parent()
        return window if isinstance(window, QMainWindow) else None

    @property
    def _docks(self) -> list[QDockWidget]:
        docks = [] if self._window is None else self._window.findChildren(QDockWidget)
        return [dock for dock in docks if dock.objectName() in _NAPARIS_DOCKS]

    def _stow_parts(self) -> None:
        """Put the widgets under a hidden child of the panel, so that they are deleted with the panel."""
        holder = QWidget(self._panel)
        holder.hide()
        bars = (self.tool_bar, self._outline_bar, self._status)
        for part in (*bars, self._overview, self._legend, self._side, self._welcome):
            part.setParent(holder)

    def _place(self) -> None:
        if self._window is not None and (centre := self._window.centralWidget()) is not None:
            self._welcome.setGeometry(centre.rect())
            self._overview.move(_MARGIN_PX, _MARGIN_PX)
            self._legend.move(_MARGIN_PX, centre.height() - self._legend.height() - _MARGIN_PX)

    def _follow_docks(self) -> None:
        are_shown = any(not dock.isHidden() for dock in self._docks)
        self.layers_button.setChecked(are_shown)
        # napari's part of the status bar tells of its layers and their keys, so it comes and goes with their controls.
        hints = None if self._window is None else self._window.findChild(QWidget, _NAPARIS_HINTS)
        if hints is not None and (naparis_status := hints.parentWidget()) is not None:
            naparis_status.setVisible(are_shown)

    def _on_side(self) -> None:
        self._side.setVisible(self.side_button.isChecked())


def _tool_bar(title: str, *parts: QWidget) -> QToolBar:
    bar = QToolBar(title)
    bar.setObjectName(f"napari-mvh {title}")
    bar.setMovable(False)
    bar.setStyleSheet("QToolBar { border: none; spacing: 16px; padding: 0 4px; } QPushButton { padding: 3px 6px; }")
    for part in parts:
        part.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        bar.addWidget(part)
    # If a button had the focus, Space would click it instead of panning.
    for control in (*bar.findChildren(QAbstractButton), *bar.findChildren(QSlider)):
        control.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return bar
