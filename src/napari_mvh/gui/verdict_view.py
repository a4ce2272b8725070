"""The slide's prediction, with all that qualifies it."""

from qtpy.QtWidgets import QWidget

from napari_mvh.gui.widgets import Text, stack
from napari_mvh.results.analysis import RESEARCH_USE, Analysis
from napari_mvh.results.wording import percent


class VerdictView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.headline, self.probabilities = Text(style="heading"), Text()
        self.facts, self.warnings = Text(style="quiet"), Text(style="warning")
        stack(self, self.headline, self.probabilities, self.facts, self.warnings)
        self.hide()

    def present(self, analysis: Analysis) -> None:
        probabilities = analysis.probabilities
        self.headline.say(_headline(analysis))
        self.probabilities.say("  ·  ".join(f"{name} {percent(p)}" for name, p in probabilities.items()))
        facts = f"{RESEARCH_USE} {analysis.tiles_analysed:,} tiles, on the {analysis.device}."
        if probabilities and probabilities[analysis.prediction or ""] < max(probabilities.values()):
            facts += " The verdict is not the likeliest class: its threshold allows for how rare it was in training."
        self.facts.say(facts)
        self.warnings.say("\n".join(analysis.warnings))
        self.show()


def _headline(analysis: Analysis) -> str:
    if analysis.status == "no_tissue":
        return "No tissue found"
    if analysis.status == "partial":
        return f"Provisional: {analysis.prediction or 'nothing found so far'}"
    return f"Uncertain (leans to {analysis.prediction})" if analysis.uncertain else f"Prediction: {analysis.prediction}"
