"""The list of disagreements with a colleague. It lies under the slide, so it stays in view on every tab and slide."""

from functools import partial
from typing import Any

import napari
import shapely
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTableView, QWidget

from napari_mvh.errors import MvhError
from napari_mvh.gui.layers.opinion_layer import OpinionLayer
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.gui.widgets.asking import agrees
from napari_mvh.gui.widgets.basic import Text, button, choice, row, stack, tooltip
from napari_mvh.gui.widgets.tables import RowsModel, style_as_list
from napari_mvh.results.opinions.disagreements import Disagreement
from napari_mvh.results.opinions.wording import in_brief
from napari_mvh.results.wording import moment
from napari_mvh.workflows.worklist.comparing import Comparison

_ROW_PX = 20
_COLUMNS_PX = {"Slide": 90, "About": 170, "Mine": 0, "Theirs": 0, "": 125}
"""The columns without a width share what is left."""


class _Rows(RowsModel):
    comparison: Comparison

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        found: Disagreement = self.rows[index.row()]
        is_kept = found.key in self.comparison.kept
        if role == Qt.ItemDataRole.ForegroundRole:
            return QColor("grey") if is_kept else None
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole):
            return None
        place = self.comparison.slide_of(found).rpartition("/")[2] or "The case"
        text = (place, found.subject, found.mine, found.theirs, self.comparison.standing(found))[index.column()]
        return text if role == Qt.ItemDataRole.DisplayRole else tooltip(text)


class DisagreementsView(QWidget):
    outdated = Signal()
    """Emitted when the comparison must be made again, although the case has not changed."""
    closed = Signal()

    def __init__(self, viewer: napari.Viewer, worklist: Worklist, current: CurrentSlide) -> None:
        super().__init__()
        self._viewer = viewer
        self._worklist = worklist
        self._current = current
        self.comparison: Comparison | None = None
        self.outlines = OpinionLayer(viewer)
        self.summary = Text()
        self.notes = Text(style="warning")
        self.count = Text(style="quiet")
        self.opinions = choice()
        self.opinions.setMinimumContentsLength(24)
        self.take_button = button("Take theirs", self._take, "Put their answer in the place of yours.")
        self.keep_button = button("Keep mine", self._keep, "Mark this as seen, and change nothing.")
        self.close_button = button("Close", self.closed.emit, "The Case tab opens this list again.")
        self.table = QTableView()
        self._rows = _Rows(self, list(_COLUMNS_PX))
        self.table.setModel(self._rows)
        style_as_list(self.table, _ROW_PX, [])
        if (header := self.table.horizontalHeader()) is not None:
            for column, width in enumerate(_COLUMNS_PX.values()):
                mode = QHeaderView.ResizeMode.Interactive if width else QHeaderView.ResizeMode.Stretch
                header.setSectionResizeMode(column, mode)
                header.resizeSection(column, width)
        actions = row(self.count, self.opinions, self.take_button, self.keep_button, self.close_button, stretch=0)
        stack(self, self.summary, self.notes, self.table, actions, margin=6).setStretch(2, 1)
        self.table.clicked.connect(self._go_there)
        self.table.activated.connect(self._go_there)
        self.table.selectionModel().selectionChanged.connect(self._enable)  # type: ignore[union-attr]
        self.opinions.activated.connect(self.outdated)
        current.opened.connect(self._draw)

    @property
    def selected(self) -> Disagreement | None:
        rows = self.table.selectionModel().selectedRows()  # type: ignore[union-attr]
        return self._rows.rows[rows[0].row()] if rows else None

    def present(self, comparison: Comparison | None, message: str) -> None:
        """Show a comparison, and with None take the colleague's outlines off the slide."""
        self.comparison = comparison
        self._draw()
        if comparison is None:
            self._rows.replace([])
            return
        theirs = comparison.theirs
        self.summary.say(in_brief(theirs))
        self.notes.say(f"{message} {comparison.caveat}".strip())
        has_outlines = any(each.their_outline for each in comparison.disagreements)
        self.count.say(comparison.tally + " Their outlines are dashed, in orange." * has_outlines)
        self.opinions.clear()
        for opinion in comparison.opinions:
            self.opinions.addItem(f"{opinion.by}, {moment(opinion.at)}", opinion.id)
        self.opinions.setCurrentIndex(self.opinions.findData(theirs.id))
        self.opinions.setVisible(self.opinions.count() > 1)
        self._fill(comparison)

    def _fill(self, comparison: Comparison) -> None:
        """A row stays selected only if it is the same disagreement, so that a second click takes nothing unseen."""
        selected = self.selected
        self._rows.comparison = comparison
        keys = [each.key for each in comparison.disagreements]
        bar = self.table.verticalScrollBar()
        scrolled = bar.value()  # type: ignore[union-attr]
        self._rows.replace(comparison.disagreements)
        bar.setValue(scrolled)  # type: ignore[union-attr]
        if selected is not None and selected.key in keys:
            self.table.selectRow(keys.index(selected.key))
        self._enable()

    def _enable(self) -> None:
        selected = self.selected
        self.take_button.setEnabled(selected is not None and selected.can_be_taken)
        self.keep_button.setEnabled(selected is not None and selected.key not in self._rows.comparison.kept)

    def _draw(self) -> None:
        found = [] if self.comparison is None else self.comparison.disagreements
        here = [each.their_outline for each in found if each.their_outline and each.slide_key == self._current.key]
        self.outlines.show(here, self._current.frame)

    def _go_there(self) -> None:
        current = self._current
        if (selected := self.selected) is None or self.comparison is None or not selected.slide_key:
            return
        if current.key != selected.slide_key:
            self._worklist.choose(self.comparison.slide_of(selected))
        if selected.outlines and current.frame is not None and current.key == selected.slide_key:
            current.overlays_wanted.emit()
            self._draw()
            current.select(selected.my_outline and current.find(selected.my_outline.identity))
            bounds = shapely.total_bounds([roi.drawn for roi in selected.outlines])
            current.frame.fly_to(self._viewer, tuple(bounds))

    def _take(self) -> None:
        case, current = self._worklist.open_case, self._current
        if (selected := self.selected) is None or self.comparison is None or case is None:
            return
        if case.is_signed_off and not agrees(self, "Take theirs", "The case is signed off. Amend it?"):
            return
        self.table.clearSelection()
        if not selected.slide_key:
            self._worklist.record(case, None, **selected.values)
            return
        self._worklist.edit({self.comparison.slide_of(selected): lambda review, _: selected.taken_into(review)})
        if selected.mpp and current.key == selected.slide_key:  # The pixel size is applied when a slide is opened.
            self._worklist.when_settled(partial(self._worklist.choose, self._worklist.open_name))

    def _keep(self) -> None:
        if (selected := self.selected) is not None and self.comparison is not None:
            try:
                self.comparison.keep_mine(selected)
            except MvhError as error:
                self._current.problem_reported.emit(str(error))
            self.outdated.emit()
