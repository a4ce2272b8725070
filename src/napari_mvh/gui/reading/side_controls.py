"""The controls above the second slide: which slide it is, its findings, and lining it up by hand."""

from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QAbstractButton, QCheckBox, QFileDialog, QLabel, QWidget

from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.second_slide import SecondSlide
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.gui.widgets.basic import Text, button, choice, row, stack
from napari_mvh.regions.roi import Roi
from napari_mvh.slides.alignment.alignment import Placement, Trust
from napari_mvh.workflows.worklist.entry import Entry

_TRUST_TEXTS = {
    Trust.SURE: "Lined up.",
    Trust.UNSURE: "Unsure here: this is a best guess.",
    Trust.UNMATCHED: "The tissue on the left was not found on this slide.",
}
_TURNS = {"↺ 90°": -90, "↺ 5°": -5, "↻ 5°": 5, "↻ 90°": 90}


class SideControls(QWidget):
    turned = Signal(object)
    """Emitted with the 3 x 3 matrix by which the user has turned or mirrored the second slide on the screen."""
    stepped = Signal(object)
    """Emitted with the second slide's finding that the user wants to see."""

    def __init__(self, current: CurrentSlide, second: SecondSlide) -> None:
        super().__init__()
        self._current = current
        self._second = second
        self._worklist: Worklist | None = None
        self._is_wanted = False
        self._chosen: Path | None = None
        """The slide that the user chose last."""
        self._others: list[Entry] = []
        """The slides that were chosen with Other…, which may be of another case and so go with the open slide."""
        self._offered: list[Entry] = []
        self.slides = choice()
        self.other_button = button("Other…", self._choose_file, "Show a slide that is not in this case.")
        self.together = QCheckBox("Move together")
        self.together.setChecked(True)
        self.together.setToolTip(
            "To correct the alignment, untick this box, drag or turn this slide, and tick it again."
        )
        self.status = Text()
        self.count = QLabel()
        self.previous_button = button("‹", partial(self._step, -1), "Go to this slide's previous finding.")
        self.next_button = button("›", partial(self._step, 1), "Go to this slide's next finding.")
        self.turn_buttons = {text: button(text, partial(self._turn, degrees)) for text, degrees in _TURNS.items()}
        self.mirror_button = button("Mirror", lambda: self.turned.emit(np.diag([-1.0, 1, 1])))
        self.reset_button = button("Reset", second.undo_corrections, "Undo the corrections that were made by hand.")
        self._findings = row(self.count, self.previous_button, self.next_button)
        self._by_hand = row(*self.turn_buttons.values(), self.mirror_button, self.reset_button)
        self._by_hand.hide()
        choosing = row(self.slides, self.other_button, self.together, stretch=0)
        stack(self, choosing, row(self.status, self._findings, stretch=0), self._by_hand, margin=4)
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        for control in (self.slides, *self.findChildren(QAbstractButton)):
            control.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # The keys of the review must keep working.
        self.slides.activated.connect(lambda index: self._choose(self._offered[index]))
        self.together.toggled.connect(self._by_hand.setHidden)
        current.opened.connect(self._on_open)

    def follow(self, worklist: Worklist) -> None:
        """Offer the open case's other slides, those of the open slide's block first."""
        self._worklist = worklist
        worklist.changed.connect(self._offer)

    def want(self, is_wanted: bool) -> None:
        self._is_wanted = is_wanted
        self._offer()

    def describe(self, placement: Placement | None, *, is_pointed_to: bool) -> None:
        """Say how sure the alignment is where the user is looking, and count the slide's findings."""
        second = self._second
        if placement is not None and placement.is_by_hand:
            text = "Lined up by hand."
        elif second.notice or placement is None:
            text = second.notice or "Click Other… to choose a slide."
        elif second.selected is not None and not is_pointed_to:
            text = "The selected finding's tissue was not found on the left."
        else:
            text = _TRUST_TEXTS[placement.trust]
        text = f"{text} {second.problem}".strip()
        is_calm = second.is_working or second.entry is None or text == _TRUST_TEXTS[Trust.SURE]
        style = "" if is_calm else "border-left: 3px solid #e69f00; padding-left: 4px;"
        if style != self.status.styleSheet():
            self.status.setStyleSheet(style)
        self.status.say(text)
        findings, place = self._findings_and_place()
        self._findings.setVisible(bool(findings))
        total = f"{len(findings):,} finding{'s' * (len(findings) > 1)}"
        self.count.setText(total if place is None else f"{place + 1:,} of {total}")

    def _findings_and_place(self) -> tuple[list[Roi], int | None]:
        findings = [roi for roi in self._second.rois if roi.is_finding]
        return findings, next((index for index, roi in enumerate(findings) if roi is self._second.selected), None)

    def _step(self, by: int) -> None:
        findings, place = self._findings_and_place()
        if findings:
            self.stepped.emit(findings[(min(by, 0) if place is None else place + by) % len(findings)])

    def _turn(self, degrees: float) -> None:
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        self.turned.emit(np.array([(cos, -sin, 0), (sin, cos, 0), (0, 0, 1)]))

    def _on_open(self) -> None:
        self._others = []
        self.together.setChecked(True)
        self._second.open(None)
        if self._chosen not in [entry.slide for entry in self._of_the_case()[0]]:
            self._chosen = None
        self._offer()

    def _of_the_case(self) -> tuple[list[Entry], list[Entry]]:
        """Return the other slides of the open slide's block, and the rest of its case. Other stains come first."""
        worklist = self._worklist
        if worklist is None or (case := worklist.open_case) is None:
            return [], []
        sections = {slide.name: slide for slide in case.slides}
        own = sections[worklist.open_name]
        entries = [entry for entry in worklist.entries_of(case) if entry.name != own.name]
        entries.sort(key=lambda entry: sections[entry.name].stain == own.stain)
        block = [entry for entry in entries if sections[entry.name].block == own.block]
        return block, [entry for entry in entries if sections[entry.name].block != own.block]

    def _offer(self) -> None:
        block, rest = self._of_the_case()
        self._offered = [*block, *rest, *self._others]
        notes = [""] * len(block) + [" (another block)"] * len(rest) + [""] * len(self._others)
        titles = [entry.name + note for entry, note in zip(self._offered, notes, strict=True)]
        if titles != [self.slides.itemText(index) for index in range(self.slides.count())]:
            self.slides.clear()
            self.slides.addItems(titles)
        index = next((i for i, entry in enumerate(self._offered) if entry.slide == self._chosen), 0)
        self.slides.setCurrentIndex(index)
        entry = self._offered[index] if self._offered and self._is_wanted and self._current.slide else None
        if entry is not self._second.entry:
            self._second.open(entry)

    def _choose(self, entry: Entry) -> None:
        self._chosen = entry.slide
        self._offer()

    def _choose_file(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "A slide to show beside this one")[0]:
            entry = Entry(Path(name).name, Path(name))
            self._others += [] if any(other.slide == entry.slide for other in self._offered) else [entry]
            self._choose(entry)
