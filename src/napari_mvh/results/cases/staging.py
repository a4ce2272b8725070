"""A case's answer, from what is known of each of its slides."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from napari_mvh.models.size_rules import Category, SizeRules
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.record import CaseRecord, SignOff, SlideState
from napari_mvh.results.pathology_terms import categories_allowed, stage_named
from napari_mvh.results.remarks import now
from napari_mvh.text import counted

_WHY_NOT_COMPLETE = {
    "partial": "was analysed only in part",
    "no_tissue": "has no tissue",
    "failed": "failed",
    "missing": "has no result",
    "outdated": "was analysed before its pixel size or tissue was corrected",
    "out_of_scope": "could not be judged by the model ({})",
    "unmeasured": "is called positive, but has no outline to measure",
}


@dataclass(frozen=True)
class Case:
    name: str
    slides: Sequence[SlideReading]
    record: CaseRecord = field(default_factory=CaseRecord)

    @property
    def status(self) -> str:
        """The status that all its slides have, or else "partial"."""
        first, *others = {slide.status for slide in self._counted or self.slides}
        return "partial" if others or first in ("missing", "outdated", "out_of_scope", "unmeasured") else first

    @property
    def is_uncertain(self) -> bool:
        return any(slide.is_uncertain for slide in self._counted)

    @cached_property
    def rules(self) -> SizeRules | None:
        """The staging rules, or None unless every slide is complete, accounted for, and measured by the same rules."""
        used = {slide.deposits.rules if slide.deposits else None for slide in self._counted}
        is_blocked = self.status != "complete" or any(slide.obstacles for slide in self.slides)
        return used.pop() if len(used) == 1 and not is_blocked else None

    @property
    def largest_deposit_mm(self) -> float | None:
        """The largest deposit on the slides that were measured. It is 0 only for a staged case without a deposit."""
        found = [slide.largest_deposit_mm for slide in self._counted] + [slide.accepted_mm for slide in self.slides]
        return max((size for size in found if size is not None), default=None if self.rules is None else 0.0)

    @property
    def stage(self) -> str | None:
        """The stage that follows from every ROI that is not rejected."""
        return self._stage(by_the_model=False)

    @property
    def model_stage(self) -> str | None:
        return self._stage(by_the_model=True)

    @property
    def confirmed_stage(self) -> str | None:
        """The stage, once every slide is reviewed and no deposit is left unchecked."""
        is_checked = all(
            slide.is_reviewed and slide.deposits and not (slide.deposits.unchecked or slide.contradiction)
            for slide in self._counted
        )
        return self.stage if is_checked and not self._contradiction else None

    @property
    def positive_nodes(self) -> int | None:
        return None if self.rules is None else sum(node.is_positive for node in self._nodes(by_the_model=False))

    @property
    def examined_nodes(self) -> int | None:
        return None if self.rules is None else len(self._nodes(by_the_model=False))

    @property
    def warnings(self) -> list[str]:
        unfinished = [slide for slide in self._counted if slide.status != "complete"]
        found = [f"{slide.name} {_why_not_complete(slide)}." for slide in unfinished]
        is_measured = any(slide.deposits for slide in self._counted)
        found += self._obstacles
        found += [f"{slide.name} {slide.contradiction}." for slide in self._counted if slide.contradiction]
        if is_measured and self.rules is None and not (unfinished or self._obstacles):
            found.append("Its slides were not all measured by a model with the same size rules.")
        signed_stage = self.last_sign_off.stage if self.last_sign_off and self.is_signed_off else None
        if signed_stage and self.stage not in (None, signed_stage):
            found.append(f"It was signed off at {signed_stage}, but the outlines now give {self.stage}.")
        found += [f"{copy.name} is a copy of {first.name}, and counts once." for copy, first in self._copies]
        found += [self._use_of(slide) for slide in self.slides if slide.is_left_out]
        found += [
            f"{slide.name} has a pixel size that a person entered." for slide in self._counted if slide.is_recalibrated
        ]
        return found + [f"{slide.name}: {warning}" for slide in self._counted for warning in slide.warnings]

    @property
    def last_sign_off(self) -> SignOff | None:
        return self.record.sign_offs[-1] if self.record.sign_offs else None

    @property
    def is_signed_off(self) -> bool:
        """Whether the case is signed off, and has not been amended since."""
        return self.last_sign_off is not None and not self.amendments

    @cached_property
    def amendments(self) -> list[str]:
        """What has changed since the last sign-off. Only stored facts are compared, never figures that we compute."""
        if (signed := self.last_sign_off) is None:
            return []
        if not signed.slides:
            return ["its slides, their results or their reviews"]
        texts = {"name": (signed.case, self.name), "conclusion": (signed.conclusion, self.record.conclusion)}
        texts["comment"] = (signed.comment, self.record.comment)
        found = [f"the case's {what}" for what, (then, today) in texts.items() if then != today]
        left = list(signed.slides)
        for slide in self.slides:
            if (then := next((each for each in left if _is_same_slide(each, slide)), None)) is None:
                found.append(f"{slide.name} was added")
                continue
            left.remove(then)
            found += [f"the result of {slide.name}"] * (then.result_version != slide.result_version)
            found += [f"the review of {slide.name}"] * (then.review_version != slide.review_version)
            found += [f"the node of {slide.name}"] * (then.block != slide.block)
        return found + [f"{slide.name} was removed" for slide in left]

    @property
    def reasons_to_ask(self) -> list[str]:
        """What is unfinished, and should be pointed out to the reviewer before a sign-off."""
        reasons = []
        for slide in self._counted:
            parts = [_why_not_complete(slide)] if slide.status != "complete" else []
            parts += [f"has {counted(slide.unchecked, 'unchecked finding')}"] if slide.unchecked else []
            parts += [slide.contradiction] if slide.contradiction else []
            parts += [] if slide.is_reviewed else ["is not ticked as reviewed"]
            reasons += [f"{slide.name} {' and '.join(parts)}."] if parts else []
        return reasons + self._obstacles + [self._contradiction] * bool(self._contradiction)

    @property
    def _obstacles(self) -> list[str]:
        """What keeps the case from being staged. A case with no measured slide expects no stage."""
        if not any(slide.deposits for slide in self._counted):
            return []
        return [f"{slide.name} {obstacle}." for slide in self.slides for obstacle in slide.obstacles]

    @property
    def _contradiction(self) -> str:
        """Say so if the case's conclusion disagrees with the stage, or cannot be compared with it."""
        said = self.record.conclusion
        if not said or self.stage is None:
            return ""
        if named := stage_named(said):
            agrees = named == self.stage
        else:
            agrees = max(self._nodes(by_the_model=False)) in (categories_allowed(said) or ())
        return "" if agrees else f"The conclusion is '{said}', but the outlines give {self.stage}."

    @property
    def _copies(self) -> list[tuple[SlideReading, SlideReading]]:
        """Each slide whose file is a copy of another in the case, with the first of them."""
        firsts = {slide.slide_key: slide for slide in reversed(self._counted) if slide.slide_key}
        return [
            (slide, firsts[slide.slide_key])
            for slide in self._counted
            if firsts.get(slide.slide_key, slide) is not slide
        ]

    def _use_of(self, slide: SlideReading) -> str:
        if slide.accepted_mm is None:
            return f"{slide.name} is left out, since it holds no node."
        if slide.block and any(slide.block == other.block for other in self._counted):
            return f"The deposit on {slide.name} counts for the slides with its node name."
        return f"The deposit on {slide.name} counts for the worst node. If it lies in another, give both a node name."

    def signed(self, reviewer: str, conclusion: str) -> SignOff:
        """Return a sign-off of the case as it is now."""
        return SignOff(
            by=reviewer,
            at=now(),
            case=self.name,
            conclusion=conclusion,
            comment=self.record.comment,
            stage=self.stage,
            positive_nodes=self.positive_nodes,
            examined_nodes=self.examined_nodes,
            largest_deposit_mm=self.largest_deposit_mm,
            slides=tuple(slide.state for slide in self.slides),
        )

    @cached_property
    def _counted(self) -> list[SlideReading]:
        return [slide for slide in self.slides if not slide.is_left_out]

    def _stage(self, *, by_the_model: bool) -> str | None:
        return None if self.rules is None else self.rules.stage(self._nodes(by_the_model=by_the_model))

    def _nodes(self, *, by_the_model: bool) -> list[Category]:
        blocks: dict[str | int, list[SlideReading]] = {}
        for place, slide in enumerate(self._counted):
            copies = [other for other in self._counted if slide.slide_key and other.slide_key == slide.slide_key]
            named = next(filter(None, (each.block for each in (*copies, slide))), slide.slide_key)
            blocks.setdefault(named or place, []).append(slide)
        nodes: dict[str | int, list[Category]] = {}
        for block, levels in blocks.items():
            measured = [level.deposits for level in levels if level.deposits]
            gravest = max(each.category_of(each.by_the_model if by_the_model else each.largest) for each in measured)
            count = max(level.nodes for level in levels)
            most_positive = max(level.positive_nodes(by_the_model=by_the_model) for level in levels)
            positive = min(count, most_positive) if gravest.is_positive else 1
            # The stage asks only for the gravest category, and for how many nodes are positive.
            others = [Category.MICROMETASTASIS] * (positive - 1) + [Category.NEGATIVE] * (count - positive)
            nodes[block] = [gravest, *others]
        # A slide with no node of its own, such as an immunostain, shows a deposit in one of the others' nodes.
        for slide in () if by_the_model else self.slides:
            if self.rules and slide.is_left_out and slide.accepted_mm is not None:
                own = nodes.get(slide.block) or max(nodes.values(), key=max)
                own[0] = max(own[0], self.rules.category(slide.accepted_mm))
        return [node for own in nodes.values() for node in own]


def _is_same_slide(signed: SlideState, slide: SlideReading) -> bool:
    """A slide may be renamed. One that could not be read has no key, and is known by its name."""
    return signed.slide_key == slide.slide_key and (bool(slide.slide_key) or signed.name == slide.name)


def _why_not_complete(slide: SlideReading) -> str:
    return _WHY_NOT_COMPLETE[slide.status].format(slide.out_of_scope)
