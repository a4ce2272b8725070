"""Second opinions in the Case tab: sending the case as one file, and opening a colleague's."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QFileDialog, QMainWindow, QWidget

from napari_mvh.errors import MvhError
from napari_mvh.files import file_name
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.cases.case_view import CaseView
from napari_mvh.gui.cases.disagreements_view import DisagreementsView
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.gui.widgets.asking import where_to_save
from napari_mvh.gui.widgets.basic import Delayed, button, row, stack
from napari_mvh.results.store.opinion_file import CASE_SUFFIX
from napari_mvh.workflows.worklist.comparing import Comparer, Comparison, results_folder
from napari_mvh.workflows.worklist.receiving import Receipt, receive_case
from napari_mvh.workflows.worklist.sending import send_case

_COMPARE_AFTER_MS = 150
_LIST_PX = 210


class OpinionsView(QWidget):
    def __init__(
        self,
        viewer: napari.Viewer,
        worklist: Worklist,
        current: CurrentSlide,
        case_view: CaseView,
        open_folder: Callable[[Path, Callable[[], object]], None],
    ) -> None:
        super().__init__()
        self._worklist = worklist
        self._current = current
        self._reviewer = case_view.reviewer
        self._open_folder = open_folder
        self._comparer = Comparer(None)
        self._receipt: Receipt | None = None
        self._case_name = ""
        self._is_comparing = False
        self.send_button = button("Send case…", self._send, "Save one file for a colleague who has the slides.")
        self.open_button = button("Open case…", self._choose_file, "Open a case or an opinion that a colleague sent.")
        self.list_button = button(
            "Opinion", self._show_list, "List where you and your colleague disagree.", checkable=True
        )
        self.job = case_view.job
        self.disagreements = DisagreementsView(viewer, worklist, current)
        self._dock = QDockWidget("Second opinion", self)
        self._dock.setObjectName("napari-mvh second opinion")
        self._dock.setTitleBarWidget(QWidget())
        self._dock.setWidget(self.disagreements)
        self._dock.hide()
        self._comparison: Comparison | None = None
        stack(self, row(self.send_button, self.open_button, self.list_button))
        case_view.opinion_place.layout().addWidget(self)  # type: ignore[union-attr]
        self._queue = CallQueue(self)
        self._compare_soon = Delayed(self, self._compare, _COMPARE_AFTER_MS)
        self.disagreements.outdated.connect(self._compare)
        self.disagreements.closed.connect(self.list_button.click)
        worklist.listed.connect(self._on_listed)
        worklist.changed.connect(self._on_change)
        self._on_change()
        self._present(None)

    @property
    def settled(self) -> bool:
        is_busy = self.job.busy or self._is_comparing or self._compare_soon.isActive()
        return not is_busy and self.disagreements.outlines.settled

    def open(self, path: Path) -> None:
        """Open a case file. Its slides are looked for in the open folder, and then in one that the user chooses."""
        listing = self._worklist.listing
        self._receive(path, None if listing is None else listing.folder, may_ask=True)

    def release(self) -> None:
        self.job.release()
        self._queue.drop()
        self._present(None)
        if isinstance(window := self._dock.parent(), QMainWindow):
            window.removeDockWidget(self._dock)
            self._dock.setParent(self)

    def _send(self) -> None:
        self.job.clear()
        self._current.closing.emit()  # This saves any text that is still being typed.
        if not self._reviewer.text:
            self.job.error.say("Enter your name first, so that your colleague knows whose opinion this is.")
            self._reviewer.line.setFocus()
            return
        self._worklist.when_settled(self._save_file)

    def _save_file(self) -> None:
        worklist, by = self._worklist, self._reviewer.text
        if (case := worklist.open_case) is not None:
            sending = partial(send_case, case=case, entries=dict(worklist.entries), on_screen=worklist.on_screen, by=by)
            stem = f"{file_name(case.name.rpartition('/')[2], 'case')} from {file_name(by, 'a colleague')}"
            if path := where_to_save(self, "Case file", stem, CASE_SUFFIX):
                self.job.start(partial(sending, path), self.job.status.say)

    def _choose_file(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self, "Open a case", "", f"Case file (*{CASE_SUFFIX});;All files (*)")
        if name:
            self.open(Path(name))

    def _receive(self, path: Path, folder: Path | None, *, may_ask: bool) -> None:
        def start() -> None:
            self._current.wait_until_saved()
            self.job.start(partial(receive_case, path, folder), partial(self._on_received, path, may_ask))

        self._current.closing.emit()
        self._worklist.when_settled(start)

    def _on_received(self, path: Path, may_ask: bool, receipt: Receipt) -> None:
        if receipt.folder is not None and receipt.slides:
            self._receipt = receipt
            self.list_button.setChecked(True)
            self.disagreements.opinions.clear()
            listing = self._worklist.listing
            go_there = partial(self._worklist.choose, receipt.slides[0])
            if (
                listing is None
                or listing.folder != receipt.folder
                or receipt.needs_listing_again(self._worklist.entries)
            ):
                self._open_folder(receipt.folder, go_there)
            elif self._worklist.open_name in receipt.slides:
                self._compare()
            else:
                go_there()
        elif may_ask and (
            name := QFileDialog.getExistingDirectory(self, f"Where are the slides of {receipt.opinion.case}?")
        ):
            self._receive(path, Path(name), may_ask=False)
        else:
            self.job.error.say(f"{path.name} was not opened, since none of its slides was found. {receipt.message}")

    def _on_listed(self) -> None:
        self._comparer = Comparer(results_folder(self._worklist.entries.values()))

    def _on_change(self) -> None:
        case = self._worklist.open_case
        self.send_button.setEnabled(case is not None)
        if (name := "" if case is None else case.name) != self._case_name:  # Nothing of one case shows under another.
            self._case_name = name
            self._queue.drop()
            self._present(None)
        if case is not None and not self._compare_soon.isActive():
            self._compare_soon.start()

    def _compare(self) -> None:
        worklist = self._worklist
        if (case := worklist.open_case) is None:
            return
        chosen = self.disagreements.opinions.currentData() or (self._receipt.opinion.id if self._receipt else "")
        comparing = partial(self._comparer.compare, case, dict(worklist.entries), worklist.on_screen, chosen)
        self._is_comparing = True
        self._queue.drop()
        self._queue.submit(partial(_or_its_error, comparing), self._present)

    def _present(self, outcome: Comparison | MvhError | None) -> None:
        self._is_comparing = False
        if isinstance(outcome, MvhError):
            self.job.error.say(str(outcome))
        self._comparison = outcome if isinstance(outcome, Comparison) else None
        self.list_button.setVisible(self._comparison is not None)
        self._show_list()

    def _show_list(self) -> None:
        shown = self._comparison if self.list_button.isChecked() else None
        receipt = self._receipt
        is_new = shown is not None and receipt is not None and receipt.opinion.id == shown.theirs.id
        self.disagreements.present(shown, receipt.message if receipt and is_new else "")
        if shown is not None and self._dock.parent() is self and (window := _main_window(self)) is not None:
            window.setCorner(
                Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea
            )  # The panel stays tall.
            window.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self._dock)
            self._dock.show()
            window.resizeDocks([self._dock], [_LIST_PX], Qt.Orientation.Vertical)
        self._dock.setVisible(shown is not None)


def _or_its_error(comparing: Callable[[], Comparison | None]) -> Comparison | MvhError | None:
    try:
        return comparing()
    except MvhError as error:
        return error


def _main_window(widget: QWidget) -> QMainWindow | None:
    parent = widget.parent()
    while parent is not None and not isinstance(parent, QMainWindow):
        parent = parent.parent()
    return parent
