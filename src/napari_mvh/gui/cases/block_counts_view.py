"""Asking the reviewer for a block's counts, where its levels and stains leave them open."""

from collections.abc import Callable

from qtpy.QtWidgets import QAbstractSpinBox, QLabel, QSpinBox, QWidget

from napari_mvh.gui.widgets.basic import Text, button, row, stack
from napari_mvh.models.size_rules import Category
from napari_mvh.results.cases.blocks import Block
from napari_mvh.results.cases.node_tally import DEPOSIT_CATEGORIES
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.remarks import MAX_NODES


class BlockCountsView(QWidget):
    """Shows one block at a time: the open slide's, or else the first that has a question."""

    def __init__(self, save: Callable[..., object]) -> None:
        """`save` takes a case's name, and fields of its record."""
        super().__init__()
        self._save = save
        self._shown: tuple[Case, Block] | None = None
        self._filled_for: object = None
        self.question = Text(style="warning")
        self.error = Text(style="error")
        self._counted = Text(style="quiet")
        self.examined = QSpinBox()
        self.counts = {category: QSpinBox() for category in DEPOSIT_CATEGORIES}
        self.confirm_button = button(
            "Confirm these counts", self._confirm, "Count each node once, by its gravest deposit."
        )
        fields: list[QWidget] = []
        for label, box in {"Nodes": self.examined, **{c.short_text: box for c, box in self.counts.items()}}.items():
            box.setRange(int(box is self.examined), MAX_NODES)
            box.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
            box.setStyleSheet("min-width: 20px; padding: 1px 2px;")
            fields += [QLabel(label), box]
        stack(self, self.question, self._counted, row(*fields), self.confirm_button, self.error)

    def present(self, case: Case, open_slide: str) -> None:
        own = [block for block in case.blocks if any(slide.name == open_slide for slide in block.slides)]
        asked = [block for block in (*own, *case.blocks) if block.question] + [block for block in own if block.entered]
        self._shown = (case, asked[0]) if asked else None
        self.setVisible(bool(asked))
        if not asked:
            return
        block = asked[0]
        self.question.say(block.question)
        self._counted.say("" if block.question else f"{block.title} is counted as you confirmed it.")
        # Numbers that are being typed stay, unless the block itself has changed.
        if self._filled_for != (subject := (case.name, block.key, block.tally)):
            self._filled_for = subject
            self.error.say("")
            self.examined.setValue(block.tally.examined)
            for category, box in self.counts.items():
                box.setValue(block.tally.least.count(category))

    def _confirm(self) -> None:
        if self._shown is None:
            return
        case, block = self._shown
        nodes = [category for category, box in self.counts.items() for _ in range(box.value())]
        negative = self.examined.value() - len(nodes)
        count = block.counted_as([*nodes, *[Category.NEGATIVE] * negative])
        refusal = "More nodes have tumour than there are nodes." if negative < 0 else block.refusal(count)
        self.error.say(refusal)
        if not refusal:
            self._save(case.name, block_counts=case.record.block_counts | {block.key: count})
