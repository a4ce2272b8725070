"""The reviewer's conclusion and the model's prediction, with its warnings."""

from qtpy.QtWidgets import QStackedWidget, QWidget

from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import Line, Text, stack
from napari_mvh.results import wording
from napari_mvh.results.conclusion import conclusion_of

_Page = tuple[Text | Line, Text]


class VerdictView(QWidget):
    """Its height depends on the analysis alone, so that nothing that a reviewer does moves the controls below it."""

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self._by_the_model: _Page = (Text(style="heading"), Text(style="quiet"))
        self._by_the_reviewer: _Page = (Line(style="heading"), Text(style="quiet"))
        self._pages = QStackedWidget()  # It is as tall as the taller of its pages.
        for texts in (self._by_the_model, self._by_the_reviewer):
            page = QWidget()
            layout = stack(page, *texts)
            layout.setSpacing(0)
            layout.addStretch(1)
            self._pages.addWidget(page)
        self.warnings = Text(style="warning")
        stack(self, self._pages, self.warnings).setSpacing(2)
        current.rois_changed.connect(self._refresh)
        self._refresh()

    @property
    def headline(self) -> Text | Line:
        return self._shown[0]

    @property
    def probabilities(self) -> Text:
        return self._shown[1]

    @property
    def _shown(self) -> _Page:
        return self._by_the_reviewer if self._pages.currentIndex() else self._by_the_model

    def _refresh(self) -> None:
        current = self._current
        analysis = current.analysis
        conclusion = conclusion_of(current.review, analysis, current.rois)
        headline = figures = beside = ""
        if analysis is not None:
            conclusion = wording.conclusion_text(analysis.card, conclusion, current.review.remarks)
            headline = wording.headline(analysis)
            figures = wording.probabilities(analysis)
            beside = "  ·  ".join(filter(None, [wording.models_verdict(analysis), figures]))
        pages = {self._by_the_model: (headline, figures), self._by_the_reviewer: (f"Reviewer: {conclusion}", beside)}
        for (heading, detail), (first, second) in pages.items():
            heading.say(first)
            detail.say(second)
        self._pages.setCurrentIndex(bool(conclusion))
        self._pages.setVisible(current.frame is not None)
        self.warnings.say("" if analysis is None else "\n".join(analysis.warnings))
