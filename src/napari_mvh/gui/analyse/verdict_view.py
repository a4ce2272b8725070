"""The slide's prediction, with all that qualifies it."""

from qtpy.QtWidgets import QWidget

from napari_mvh.gui.widgets.basic import Text, stack
from napari_mvh.results import wording
from napari_mvh.results.analysis import RESEARCH_USE, Analysis


class VerdictView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.headline = Text(style="heading")
        self.probabilities = Text()
        self.facts = Text(style="quiet")
        self.warnings = Text(style="warning")
        stack(self, self.headline, self.probabilities, self.warnings, self.facts).setSpacing(2)
        self.hide()

    def present(self, analysis: Analysis | None) -> None:
        self.setVisible(analysis is not None)
        if analysis is not None:
            card = analysis.card
            self.headline.say(wording.headline(analysis))
            self.probabilities.say(wording.probabilities(analysis))
            self.warnings.say("\n".join(analysis.warnings))
            run = f"{analysis.tiles_analysed:,} tiles, on the {analysis.device}"
            self.facts.say(f"{RESEARCH_USE} Model {card.name} ({run}): {card.purpose} {card.validation}")
