"""The Case tab: the reviewer's conclusion and comments, the sign-off and the case report."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QWidget

from napari_mvh.files import file_name, write_text
from napari_mvh.gui.background.job_view import JobView
from napari_mvh.gui.cases.nodes_view import NodesView
from napari_mvh.gui.cases.pdf import write_pdf
from napari_mvh.gui.cases.worklist_table import is_single_slide
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.gui.widgets.asking import agrees, where_to_save
from napari_mvh.gui.widgets.basic import Text, button, labelled, row, stack
from napari_mvh.gui.widgets.note import Note
from napari_mvh.models.size_rules import STAGES
from napari_mvh.progress import Progress, Steps
from napari_mvh.results.cases import wording
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.store.window_memory import Reviewer
from napari_mvh.workflows.worklist.case_files import case_report


class CaseView(QWidget):
    """The Case tab. The panel places `line`, a summary of the case that is visible on every tab."""

    def __init__(self, worklist: Worklist, current: CurrentSlide, nodes: NodesView) -> None:
        super().__init__()
        self._worklist = worklist
        self._current = current
        self.line = Text()
        self.slide_comment = Note("Your comment on this slide")
        self.nodes = nodes
        self.node = Note("The same for all levels of one node")
        self.reviewer = Note("Your name")
        self.conclusion = Note("Your stage or diagnosis", with_choices=True)
        self.comment = Note("Your comment on the case")
        self.signature = Text(style="quiet")
        self.warnings = Text(style="warning")
        self.sign_button = button("Sign off", partial(self._when_settled, self._sign_off))
        self.report_button = button("Case report…", partial(self._when_settled, self._report), "Save PDF and HTML.")
        self.job = JobView(when_cancelled="Cancelled.")
        self._no_case = Text("To sign off a case, open its folder.", "quiet")
        self._node_fields = QWidget()
        stack(self._node_fields, nodes, labelled({"Node name": self.node.widget}))
        self._case_fields = QWidget()
        stack(
            self._case_fields,
            labelled({"Conclusion": self.conclusion.widget, "Comment": self.comment.widget}),
            *(row(self.sign_button, self.report_button), self.job, self.signature, self.warnings),
        )
        stack(
            self,
            *(Text("This slide", "title"), labelled({"Comment": self.slide_comment.widget}), self._node_fields),
            *(
                Text("The case", "title"),
                labelled({"Reviewer": self.reviewer.widget}),
                self._case_fields,
                self._no_case,
            ),
        ).addStretch(1)
        self.reviewer.present("reviewer", Reviewer.recall().name, lambda name: Reviewer(name=name).keep())
        current.closing.connect(self._flush)
        current.rois_changed.connect(self._show_slide)
        worklist.changed.connect(self._show_case)
        self._show_slide()
        self._show_case()

    def _flush(self) -> None:
        for note in (self.slide_comment, self.node, self.reviewer, self.conclusion, self.comment):
            note.flush()

    def _show_slide(self) -> None:
        current = self._current
        remarks = current.review.remarks
        self.slide_comment.present(current.slide, remarks.comment, lambda text: current.remark(comment=text))
        self.node.present(current.slide, remarks.node, lambda text: current.remark(node=text))
        model_gives_no_stage = current.analysis is not None and current.analysis.card.size_rules is None
        self._node_fields.setVisible(current.slide is not None and not (model_gives_no_stage and remarks.nodes != 0))

    def _show_case(self) -> None:
        case = self._worklist.open_case
        self._case_fields.setVisible(case is not None)
        self._no_case.setVisible(case is None)
        if case is None:
            self.line.say("")
            return
        analysis = self._current.analysis
        classes = () if analysis is None else analysis.card.task.probability_names
        choices = STAGES if any(slide.deposits for slide in case.slides) else classes
        self.conclusion.present(
            case.name, case.record.conclusion, partial(self._save, case.name, "conclusion"), choices
        )
        self.comment.present(case.name, case.record.comment, partial(self._save, case.name, "comment"))
        self.signature.say(wording.signature(case))
        self.warnings.say("\n".join(case.warnings))
        standing = "signed off" if case.is_signed_off else "amended" if case.amendments else "not signed off"
        said = case.record.conclusion and f"{case.record.conclusion}, {standing}. "
        is_worth_a_line = not is_single_slide(case) or said
        self.line.say(f"Case {case.name}: {said}{wording.case_answer(case)}" if is_worth_a_line else "")

    def _save(self, name: str, field: str, text: str) -> None:
        for case in self._worklist.cases:
            if case.name == name:
                self._worklist.record(case, None, **{field: text})

    def _when_settled(self, action: Callable[[Case], None]) -> None:
        self._flush()
        self.job.clear()
        name = self._worklist.open_name

        def act() -> None:
            if (case := self._worklist.open_case) is not None and name == self._worklist.open_name:
                action(case)

        self._worklist.when_settled(act)

    def _sign_off(self, case: Case) -> None:
        conclusion = case.record.conclusion or case.stage
        if not self.reviewer.text or not conclusion:
            field = self.conclusion if self.reviewer.text else self.reviewer
            self.job.error.say(f"Enter your {'conclusion' if self.reviewer.text else 'name'} first.")
            field.line.setFocus()
            return
        reasons = case.reasons_to_ask
        if not reasons or agrees(self, "Sign off", f"Sign off the case as {conclusion} anyway?", reasons):
            self.conclusion.line.setText(conclusion)
            self._worklist.record(case, case.signed(self.reviewer.text, conclusion))

    def _report(self, case: Case) -> None:
        if path := where_to_save(self, "Case report", f"{file_name(case.name, 'case')} report", ".pdf", ".html"):
            page = case_report(case, dict(self._worklist.entries), self._worklist.on_screen)
            self.job.start(partial(_write_both, path, page), lambda _: self._on_written(path))

    def _on_written(self, path: Path) -> None:
        self.job.status.say(f"Saved {path.name} and {path.with_suffix('.html').name}.")
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(path.absolute())))


def _write_both(path: Path, making: Steps[str]) -> Steps[None]:
    page = yield from making
    yield Progress("Saving the report")
    write_pdf(path, page)
    write_text(path.with_suffix(".html"), page)
