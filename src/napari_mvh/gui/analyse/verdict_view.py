"""The reviewer's conclusion and the model's prediction, with its warnings and the model's validation."""

from qtpy.QtWidgets import QWidget

from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import Text, stack
from napari_mvh.results import wording
from napari_mvh.results.analysis import RESEARCH_USE
from napari_mvh.results.conclusion import conclusion_of


class VerdictView(QWidget):
    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self.headline = Text(style="heading")
        self.probabilities = Text()
        self.facts = Text(style="quiet")
        self.warnings = Text(style="warning")
        stack(self, self.headline, self.probabilities, self.warnings, self.facts).setSpacing(2)
        current.rois_changed.connect(self._refresh)

    def _refresh(self) -> None:
        current = self._current
        analysis = current.analysis
        conclusion = conclusion_of(current.review, analysis, current.rois)
        if analysis is not None:
            conclusion = wording.conclusion_text(analysis.card, conclusion, current.review.remarks)
        self.headline.say(f"Reviewer: {conclusion}" if conclusion else wording.headline(analysis) if analysis else "")
        if analysis is None:
            for text in (self.probabilities, self.warnings, self.facts):
                text.say("")
            return
        card = analysis.card
        beside = wording.models_verdict(analysis) if conclusion else ""
        self.probabilities.say("  ·  ".join(filter(None, [beside, wording.probabilities(analysis)])))
        self.warnings.say("\n".join(analysis.warnings))
        run = f"{analysis.tiles_analysed:,} tiles, on the {analysis.device}"
        self.facts.say(f"{RESEARCH_USE} Model {card.name} ({run}): {card.purpose} {card.validation}")
