"""A case's answer, from what is known of each of its slides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from napari_mvh.models.size_rules import Category, SizeRules
from napari_mvh.regions.extent import Span
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.cases.deposits import Deposits, deposits_on
from napari_mvh.results.review import Review

_WHY_NOT_COMPLETE = {
    "partial": "was analysed only in part",
    "no_tissue": "has no tissue",
    "failed": "failed",
    "missing": "has no result",
    "outdated": "was analysed before its pixel size was corrected",
}


@dataclass(frozen=True)
class SlideReading:
    """What a case needs to know of one slide."""

    name: str
    status: str
    """An analysis's, or else "missing" or "outdated"."""
    node: str = ""
    """Slides with the same one are levels of one node. Without it, the slide is a node of its own."""
    deposits: Deposits | None = None
    is_uncertain: bool = True
    is_reviewed: bool = False
    warnings: Sequence[str] = ()
    scores_key: str = ""
    """The same for copies of one slide."""

    @classmethod
    def of(cls, name: str, analysis: Analysis, review: Review, node: str = "") -> "SlideReading":
        if review.mpp not in (None, analysis.settings.mpp) and analysis.tissue is not None:
            return cls(name, "outdated", node)
        deposits = deposits_on(analysis, review)
        is_reviewed = review.as_of(analysis).finished
        warnings = [] if deposits is None else list(deposits.warnings)
        is_at_odds = False
        if deposits is not None and analysis.prediction is not None and not is_reviewed:
            has_rois = deposits.by_the_model is not None
            if disagreement := analysis.card.task.disagreement(analysis.prediction, has_rois=has_rois):
                warnings.append(disagreement)
                is_at_odds = True
        is_uncertain = analysis.uncertain or is_at_odds
        return cls(name, analysis.status, node, deposits, is_uncertain, is_reviewed, warnings, analysis.key)


@dataclass(frozen=True)
class Case:
    name: str
    slides: Sequence[SlideReading]

    @property
    def status(self) -> str:
        """The status that all its slides have, or else "partial"."""
        first, *others = {slide.status for slide in self.slides}
        return "partial" if others or first in ("missing", "outdated") else first

    @property
    def is_uncertain(self) -> bool:
        return any(slide.is_uncertain for slide in self.slides)

    @cached_property
    def rules(self) -> SizeRules | None:
        """The rules by which it is staged. None unless every slide is complete, and measured by the same ones."""
        first, *others = {slide.deposits.rules if slide.deposits else None for slide in self.slides}
        return first if self.status == "complete" and not others else None

    @property
    def largest_deposit_mm(self) -> float | None:
        """Of the slides that were measured. It is 0 only if the case is staged, and has none."""
        found = [slide.deposits.largest for slide in self.slides if slide.deposits]
        return max((span.length_mm for span in found if span), default=None if self.rules is None else 0.0)

    @property
    def stage(self) -> str | None:
        """By every ROI that is not rejected."""
        return self._stage(lambda found: found.largest)

    @property
    def model_stage(self) -> str | None:
        return self._stage(lambda found: found.by_the_model)

    @property
    def confirmed_stage(self) -> str | None:
        """The stage, once every slide is reviewed and no deposit is left unchecked."""
        is_checked = all(slide.is_reviewed and slide.deposits and not slide.deposits.unchecked for slide in self.slides)
        return self.stage if is_checked else None

    @property
    def positive_nodes(self) -> int | None:
        return None if self.rules is None else sum(node.is_positive for node in self._nodes(lambda f: f.largest))

    @property
    def examined_nodes(self) -> int | None:
        return None if self.rules is None else len(self._nodes(lambda found: found.largest))

    @property
    def warnings(self) -> list[str]:
        unfinished = [slide for slide in self.slides if slide.status != "complete"]
        found = [f"{slide.name} {_WHY_NOT_COMPLETE[slide.status]}." for slide in unfinished]
        if not unfinished and self.rules is None and any(slide.deposits for slide in self.slides):
            found.append("Its slides were not all measured by a model with the same size rules.")
        firsts: dict[str, SlideReading] = {}
        for slide in self.slides if self.rules else ():
            first = firsts.setdefault(slide.scores_key, slide)
            if first is not slide and not (slide.node and slide.node == first.node):
                found.append(f"{slide.name} seems to be a copy of {first.name}, yet counts as another node.")
        return found + [f"{slide.name}: {warning}" for slide in self.slides for warning in slide.warnings]

    def _stage(self, which: Callable[[Deposits], Span | None]) -> str | None:
        return None if self.rules is None else self.rules.stage(self._nodes(which))

    def _nodes(self, which: Callable[[Deposits], Span | None]) -> list[Category]:
        nodes: dict[str | int, Category] = {}
        for place, slide in enumerate(self.slides):
            assert slide.deposits is not None
            category = slide.deposits.category_of(which(slide.deposits))
            nodes[slide.node or place] = max(category, nodes.get(slide.node or place, category))
        return list(nodes.values())
