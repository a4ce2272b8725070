"""Showing the lymph nodes that the model found on the open slide, and letting the reviewer correct the count."""

from dataclasses import replace
from functools import partial

import napari
from qtpy.QtWidgets import QComboBox, QLabel, QSpinBox, QWidget
from superqt.utils import signals_blocked

from napari_mvh.gui.layers.line_layer import NodesLayer
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import Delayed, Text, button, choice, empty_layout, row, stack
from napari_mvh.regions.polygons import Area
from napari_mvh.results.cases.deposits import Deposits, count_nodes, count_positive_nodes
from napari_mvh.results.cases.node_counting import counted_as, counting
from napari_mvh.results.cases.wording import node_answer
from napari_mvh.results.remarks import MAX_NODES

_FOUND = "The model's count is a proposal. Join the outlines that are levels or halves of one node."
_NONE_FOUND = "The model found no node here. If the slide has nodes that no other slide shows, enter their number."
_NOT_SOUGHT = "A slide counts as one node unless you change the number here. Enter 0 for an immunostain."
_DRAW_AFTER_MS = 150
"""The nodes wait this long, so that the findings are drawn first."""


class NodesView(QWidget):
    def __init__(self, viewer: napari.Viewer, current: CurrentSlide) -> None:
        super().__init__()
        self._viewer = viewer
        self._current = current
        self.outlines = NodesLayer(viewer)
        self.count, self.positive = QSpinBox(), QSpinBox()
        for box in (self.count, self.positive):
            box.setKeyboardTracking(False)
        self.choices: list[QComboBox] = []
        """One box for each outline, which says whether it is a node, part of another node, or not a node."""
        self._answers: list[Text] = []
        self._about = Text(style="quiet")
        self._list = QWidget()
        self._rows = stack(self._list)
        self._positive_label = QLabel()
        counts = (row(QLabel("Nodes"), self.count), row(self._positive_label, self.positive))
        stack(self, self._about, self._list, *counts)
        self._nodes: tuple[Area, ...] = ()
        self._owners: list[int | None] = []
        self._draw_soon = Delayed(self, self._draw, _DRAW_AFTER_MS)
        self.count.valueChanged.connect(lambda count: current.remark(nodes=count))
        self.positive.valueChanged.connect(lambda count: current.remark(positive_nodes=count))
        current.rois_changed.connect(self._follow)
        self._follow()

    @property
    def settled(self) -> bool:
        return not self._draw_soon.isActive() and self.outlines.settled

    def show_deposits(self, deposits: Deposits | None) -> None:
        remarks = self._current.review.remarks
        count, positive = count_nodes(deposits, remarks), count_positive_nodes(deposits, remarks)
        # Only a deposit makes a node positive, so without one there is nothing to enter.
        has_positive = count > 0 and (deposits is None or deposits.category.is_positive)
        _set_quietly(self.count, count, 0, MAX_NODES)
        _set_quietly(self.positive, positive, int(has_positive), count * has_positive)
        self.positive.setEnabled(has_positive)
        self._positive_label.setText("Positive, if a deposit is found" if deposits is None else "Positive nodes")
        said = {node.number: node_answer(deposits, node) for node in deposits.in_nodes or ()} if deposits else {}
        for number, answer in enumerate(self._answers, 1):
            answer.setText(said.get(number, ""))

    def _follow(self) -> None:
        analysis = self._current.analysis
        found = None if analysis is None else analysis.nodes
        self._about.say(_NOT_SOUGHT if found is None else _FOUND if found else _NONE_FOUND)
        nodes = found or ()
        owners = counted_as(nodes, self._current.review.remarks)
        if (nodes, owners) != (self._nodes, self._owners):
            self._nodes, self._owners = nodes, owners
            self.outlines.remove()
            self._draw_soon.start()
            self._fill()
        if analysis is None or analysis.output is None:  # Otherwise `FindingsView` sends the deposits.
            self.show_deposits(None)

    def _fill(self) -> None:
        empty_layout(self._rows)
        self.choices = [self._choice_for(place) for place in range(len(self._nodes))]
        self._answers = [Text(" ", "quiet") for _ in self._nodes]
        for place, (node, counts_as, answer) in enumerate(zip(self._nodes, self.choices, self._answers, strict=True)):
            go_there = button(f"Node {place + 1}", partial(self._fly_to, node), "Show this node on the slide.")
            self._rows.addWidget(row(go_there, counts_as, answer, stretch=2))

    def _choice_for(self, place: int) -> QComboBox:
        others = [other for other, owner in enumerate(self._owners) if owner == other != place]
        options = {place: "counted"} | {other: f"same as {other + 1}" for other in others} | {None: "not a node"}
        made = choice(*options.values())
        made.setCurrentText(options[self._owners[place]])
        made.activated.connect(lambda index: self._count_as(place, list(options)[index]))
        return made

    def _count_as(self, place: int, owner: int | None) -> None:
        nodes = self._nodes
        self._current.apply(lambda review, _: replace(review, remarks=counting(review.remarks, nodes, place, owner)))

    def _fly_to(self, node: Area) -> None:
        if self._current.frame is not None:
            self._current.frame.fly_to(self._viewer, node.bounds)

    def _draw(self) -> None:
        if self._nodes and self._current.frame is not None:
            labels = [_label(place, owner) for place, owner in enumerate(self._owners)]
            self.outlines.show(self._nodes, labels, self._current.frame)


def _label(place: int, owner: int | None) -> str:
    correction = "" if owner == place else ": not a node" if owner is None else f": same as {owner + 1}"
    return f"Node {place + 1}{correction}"


def _set_quietly(box: QSpinBox, value: int, least: int, most: int) -> None:
    with signals_blocked(box):
        box.setRange(least, most)
        box.setValue(value)
