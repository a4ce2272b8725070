"""The first screen, in place of napari's own. It offers to open a folder, to try the sample and to read the guide."""

from collections.abc import Callable
from typing import Any

import napari
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFrame, QGridLayout, QPushButton, QWidget

from napari_mvh.gui.reading.guide import Guide
from napari_mvh.gui.widgets.basic import Text, button
from napari_mvh.results.analysis import RESEARCH_USE

_STYLE = """
Welcome, QLabel { background: black; color: #b0b0b0; font-size: 14px; }
QPushButton { font-size: 18px; padding: 14px 28px; }
"""
_TEXT_PX = 380


class Welcome(QFrame):
    def __init__(
        self, viewer: napari.Viewer, panel: QWidget, open_folder: Callable[[], object], try_sample: Callable[[], object]
    ) -> None:
        super().__init__()
        self._viewer = viewer
        self._panel = panel
        self._try_sample = try_sample
        self.guide_sample_button = button("Try the sample", self._leave_guide_for_sample)
        self.guide_sample_button.setAutoDefault(False)
        self.guide = Guide(panel, self.guide_sample_button)
        self.folder_button = button("Open a folder…", open_folder)
        self.sample_button = button("Try the sample", try_sample)
        self.guide_button = button("Read the guide", self.guide.present)
        self.heading = Text("Where would you like to start?")
        self.heading.setStyleSheet("font-size: 24px; color: white; padding-bottom: 12px;")
        self._lay_out(
            {
                self.folder_button: "Or drop a folder of slides here. They are analysed on this computer.",
                self.sample_button: "Review, sign and report a small case of synthetic lymph nodes.",
                self.guide_button: "From a folder of slides to a signed report, with pictures.",
            }
        )
        self.setStyleSheet(_STYLE)
        self.setAcceptDrops(True)
        self.hide()
        viewer.layers.events.inserted.connect(self._dismiss)

    def greet(self) -> None:
        self.setVisible(not self._viewer.layers)

    def point_to_the_list(self) -> None:
        self.heading.say("Click a slide in the list to read it.")

    def dragEnterEvent(self, event: Any) -> None:
        self._panel.dragEnterEvent(event)

    def dropEvent(self, event: Any) -> None:
        self._panel.dropEvent(event)

    def _lay_out(self, offers: dict[QPushButton, str]) -> None:
        grid = QGridLayout()
        grid.setSpacing(16)
        grid.setAlignment(Qt.AlignmentFlag.AlignCenter)
        grid.addWidget(self.heading, 0, 0, 1, 2)
        for line, (offer, about) in enumerate(offers.items(), 1):
            grid.addWidget(offer, line, 0)
            grid.addWidget(Text(about), line, 1)
        grid.addWidget(Text(RESEARCH_USE), len(offers) + 1, 0, 1, 2)
        grid.setColumnMinimumWidth(1, _TEXT_PX)
        self.setLayout(grid)

    def _leave_guide_for_sample(self) -> None:
        self.guide.hide()
        self._try_sample()

    def _dismiss(self) -> None:
        self.hide()
