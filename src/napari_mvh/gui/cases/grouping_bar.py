"""Choosing the rule by which a folder's slides form cases."""

from qtpy.QtWidgets import QFileDialog, QLabel, QLineEdit, QWidget

from napari_mvh.cohorts.cases import BY_FOLDERS, is_table
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.gui.train.cohort_form import TABLE_FILES
from napari_mvh.gui.widgets.basic import Text, choice, row, stack
from napari_mvh.workflows.worklist.grouping import AS_ANALYSED, EACH_ALONE, has_grouping

_BY_PATTERN = "<pattern>"
_BY_TABLE = "<table>"
_RULES = {
    AS_ANALYSED: "the analysis's own cases",
    EACH_ALONE: "slide (no grouping)",
    BY_FOLDERS: "folder",
    _BY_PATTERN: "name pattern",
    _BY_TABLE: "a table of cases…",
}


class GroupingBar(QWidget):
    def __init__(self, worklist: Worklist) -> None:
        super().__init__()
        self._worklist = worklist
        self.rules = choice()
        self.pattern = QLineEdit("{case}_*")
        self.pattern.setToolTip("{case} stands for the case's name, * for any text, and ? for one character.")
        self.pattern.setMaximumWidth(120)
        self.pattern.hide()
        self.warnings = Text(style="warning")
        stack(self, row(QLabel("Group by"), self.rules, self.pattern, stretch=1), self.warnings)
        self.rules.activated.connect(self._on_choice)
        self.pattern.returnPressed.connect(self._on_choice)
        worklist.listed.connect(self._on_listed)

    def _on_listed(self) -> None:
        assert self._worklist.listing is not None
        self.rules.clear()
        for rule, title in _RULES.items():
            if rule != AS_ANALYSED or has_grouping(self._worklist.listing):
                self.rules.addItem(title, rule)
        self._show_rule()

    def _on_choice(self) -> None:
        rule = self.rules.currentData()
        is_pattern = rule == _BY_PATTERN
        if rule == _BY_TABLE:
            name, _ = QFileDialog.getOpenFileName(self, "A table of slides and cases", "", f"Tables ({TABLE_FILES})")
            rule = name or None
        if rule is not None:
            self._worklist.set_rule(self.pattern.text().strip() if is_pattern else rule)
        # A pattern that matches nothing stays on screen, so that the user can correct it.
        self._show_rule(keep_pattern=is_pattern)

    def _show_rule(self, *, keep_pattern: bool = False) -> None:
        worklist = self._worklist
        rule = worklist.rule
        kind = _BY_PATTERN if keep_pattern else rule if rule in _RULES else _BY_TABLE if is_table(rule) else _BY_PATTERN
        self.rules.setCurrentIndex(self.rules.findData(kind))
        self.pattern.setVisible(kind == _BY_PATTERN)
        if kind == _BY_PATTERN and not keep_pattern:
            self.pattern.setText(rule)
        self.warnings.say(worklist.grouping_error or " ".join(worklist.grouping.warnings))
