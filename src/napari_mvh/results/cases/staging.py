"""A case's answer, from what is known of each of its slides."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from napari_mvh.cohorts.stains import Stain
from napari_mvh.models.size_rules import SizeRules
from napari_mvh.results.cases.amendments import changes_since
from napari_mvh.results.cases.blocks import Block, Blocks, sort_into_blocks
from napari_mvh.results.cases.category import full_category, slips_in
from napari_mvh.results.cases.deposits import count_positive_nodes
from napari_mvh.results.cases.node_tally import NodeTally
from napari_mvh.results.cases.particulars import Particulars
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.record import CaseRecord, SignOff
from napari_mvh.results.cases.synopsis import Synopsis, write_synopsis
from napari_mvh.results.pathology_terms import categories_allowed, stage_named
from napari_mvh.results.remarks import Remarks, now
from napari_mvh.text import counted


@dataclass(frozen=True)
class Case:
    name: str
    slides: Sequence[SlideReading]
    record: CaseRecord = field(default_factory=CaseRecord)

    @property
    def status(self) -> str:
        """The status that all its slides have, or else "partial"."""
        first, *others = {slide.status for slide in self._counted or self.slides}
        return "partial" if others or first in ("missing", "outdated", "out_of_scope") else first

    @property
    def is_uncertain(self) -> bool:
        is_in_doubt = self.questions or any(slide.deposits and slide.deposits.cell_questions for slide in self._counted)
        return bool(is_in_doubt) or any(slide.is_uncertain for slide in self._counted)

    @property
    def has_a_measured_slide(self) -> bool:
        """Whether a model with size rules has measured any of its slides, so that a stage is to be expected."""
        return any(slide.deposits for slide in self.slides)

    @cached_property
    def rules(self) -> SizeRules | None:
        """The staging rules, or None unless all is accounted for, and no open question could change the stage."""
        if self._sorted is None:
            return None
        rules, nodes = self._sorted.rules, self._sorted.tally
        return rules if rules.stage(nodes.least) == rules.stage(nodes.most) else None

    @property
    def blocks(self) -> Sequence[Block]:
        return () if self._sorted is None else self._sorted.blocks

    @property
    def nodes(self) -> NodeTally | None:
        """The nodes of all blocks, once every slide is accounted for."""
        return None if self._sorted is None else self._sorted.tally

    @cached_property
    def questions(self) -> list[str]:
        """What the slides leave open about the number of nodes, and about which of them hold the deposits."""
        ignored = [
            f"{slide.name} has 0 nodes entered, so its unchecked findings do not count. Accept or reject them."
            for slide in self.slides
            if slide.is_left_out and slide.stain == Stain.CYTOKERATIN and slide.deposits and slide.deposits.unchecked
        ]
        return [] if self._sorted is None else self._sorted.questions + ignored

    @property
    def largest_deposit_mm(self) -> float | None:
        """The largest deposit on the slides that were measured. It is 0 for a staged case with nothing to measure."""
        found = [slide.largest_deposit_mm for slide in self._counted] + [slide.accepted_mm for slide in self.slides]
        return max((size for size in found if size is not None), default=None if self.rules is None else 0.0)

    @property
    def stage(self) -> str | None:
        """The stage that follows from every ROI that is not rejected."""
        return self.rules.stage(self.nodes.least) if self.rules and self.nodes else None

    @property
    def category(self) -> str | None:
        """The stage in AJCC's full form, such as ypN1a(sn)."""
        return full_category(self.stage, self.nodes.examined, self.record) if self.stage and self.nodes else None

    @cached_property
    def model_stage(self) -> str | None:
        return self.rules.stage(self._sorted.by_the_model.least) if self.rules and self._sorted else None

    @property
    def confirmed_stage(self) -> str | None:
        """The stage, once every slide is reviewed and no deposit is left unchecked."""
        is_checked = all(
            slide.is_reviewed and slide.deposits and not (slide.deposits.unchecked or _doubts_about(slide))
            for slide in self._counted
        )
        return self.stage if is_checked and not self._contradiction else None

    @property
    def positive_nodes(self) -> int | None:
        """The fewest that there can be."""
        return self.nodes.positive[0] if self.rules and self.nodes else None

    @property
    def most_positive_nodes(self) -> int | None:
        """The most that there can be, or None unless that is more than the fewest."""
        most = self.nodes.positive[1] if self.rules and self.nodes else None
        return None if most == self.positive_nodes else most

    @property
    def examined_nodes(self) -> int | None:
        return self.nodes.examined if self.rules and self.nodes else None

    @property
    def conclusion(self) -> str:
        """The reviewer's own words. A conclusion that only repeated the signed category follows the category."""
        signed, said = self.last_sign_off, self.record.conclusion
        return "" if signed and said == signed.conclusion and said in signed.categories else said

    @property
    def standing_conclusion(self) -> str:
        """The conclusion as it was signed or, if the case has changed since, without a category that may be stale."""
        return self.record.conclusion if self.is_signed_off else self.conclusion

    @property
    def synopsis(self) -> Synopsis | None:
        """The synopsis as it was signed or, if the case is unsigned or has changed since, as it is now."""
        signed = self.last_sign_off.synopsis if self.last_sign_off and self.is_signed_off else None
        return signed or self._synopsis(self.standing_conclusion)

    @property
    def warnings(self) -> list[str]:
        unfinished = [slide for slide in self._counted if slide.status != "complete"]
        found = [f"{slide.name} {slide.why_not_complete}." for slide in unfinished]
        is_measured = any(slide.deposits for slide in self._counted)
        found += self._obstacles + self.questions + self._slips
        found += [f"{slide.name} {slide.contradiction}." for slide in self._counted if slide.contradiction]
        if is_measured and self._sorted is None and not (unfinished or self._obstacles):
            found.append("Its slides were not all measured by a model with the same size rules.")
        signed_stage = self.last_sign_off.stage if self.last_sign_off and self.is_signed_off else None
        if signed_stage and self.stage not in (None, signed_stage):
            found.append(f"It was signed off at {signed_stage}, but the outlines now give {self.stage}.")
        firsts: dict[str, SlideReading] = {}
        for slide in self._counted:
            if slide.slide_key and (first := firsts.setdefault(slide.slide_key, slide)) is not slide:
                found.append(f"{slide.name} is a copy of {first.name}, and counts once.")
        found += [_use_of(slide) for slide in self.slides if slide.is_left_out]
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
        """What has changed since the last sign-off, and has yet to be signed."""
        signed = self.last_sign_off
        return [] if signed is None else changes_since(signed, self.name, self.record, self.slides)

    @property
    def reasons_to_ask(self) -> list[str]:
        """What is unfinished, and should be pointed out to the reviewer before a sign-off."""
        reasons = []
        for slide in self._counted:
            parts = [slide.why_not_complete] if slide.status != "complete" else []
            parts += [f"has {counted(slide.unchecked, 'unchecked finding')}"] if slide.unchecked else []
            parts += [] if slide.is_reviewed else ["is not ticked as reviewed"]
            reasons += [f"{slide.name} {' and '.join(parts)}."] if parts else []
            reasons += _doubts_about(slide)
        return reasons + self._obstacles + self.questions + self._slips + list(filter(None, [self._contradiction]))

    def signed(self, reviewer: str, conclusion: str, reason: str = "") -> SignOff:
        """Return a sign-off of the case as it is now. `reason` says why it was amended, if it was."""
        entered = self.record.model_copy(update={"conclusion": conclusion})
        last = self.last_sign_off
        return SignOff(
            **entered.model_dump(include=set(Particulars.model_fields)),
            by=reviewer,
            at=now(),
            case=self.name,
            stage=self.stage,
            positive_nodes=self.positive_nodes,
            most_positive_nodes=self.most_positive_nodes,
            examined_nodes=self.examined_nodes,
            largest_deposit_mm=self.largest_deposit_mm,
            slides=tuple(slide.state for slide in self.slides),
            synopsis=self._synopsis(conclusion),
            changes=() if last is None else tuple(changes_since(last, self.name, entered, self.slides)),
            reason=reason,
        )

    @cached_property
    def _counted(self) -> list[SlideReading]:
        return [slide for slide in self.slides if not slide.is_left_out]

    @cached_property
    def _sorted(self) -> Blocks | None:
        """The slides by block, or None unless all are complete, accounted for, and measured by the same rules."""
        rules, *others = {slide.deposits.rules if slide.deposits else None for slide in self._counted} or [None]
        if rules is None or others or self.status != "complete" or any(slide.obstacles for slide in self.slides):
            return None
        return sort_into_blocks(self.slides, rules, self.record.block_counts)

    def _synopsis(self, conclusion: str) -> Synopsis | None:
        rules = next((slide.deposits.rules for slide in self.slides if slide.deposits), None)
        if rules is None:
            return None
        entered = self.record.model_copy(update={"conclusion": conclusion})
        return write_synopsis(self.name, entered, rules, self.nodes, self.largest_deposit_mm, self.category)

    @property
    def _obstacles(self) -> list[str]:
        """What keeps the case from being staged. A case with no measured slide expects no stage."""
        if not any(slide.deposits for slide in self._counted):
            return []
        return [f"{slide.name} {obstacle}." for slide in self.slides for obstacle in slide.obstacles]

    @property
    def _slips(self) -> list[str]:
        """What the reviewer entered that does not fit the slides."""
        if self.nodes is None:
            return []
        found = slips_in(self.record, self.conclusion, self.nodes, self.category)
        for slide in self._counted:
            outlined = count_positive_nodes(slide.deposits, Remarks())
            if (entered := slide.remarks.positive_nodes) and entered < min(outlined, slide.nodes):
                found.append(f"{slide.name} has {outlined} positive nodes by its outlines, but {entered} was entered.")
        return found

    @property
    def _contradiction(self) -> str:
        """Say so if the case's conclusion disagrees with the stage, or cannot be compared with it."""
        said = self.conclusion
        if not said or self.nodes is None or self.category is None:
            return ""
        if named := stage_named(said):
            agrees = named == self.stage
        else:
            agrees = self.nodes.least[0] in (categories_allowed(said) or ())
        return "" if agrees else f"The conclusion is '{said}', but the outlines give {self.stage}."


def _doubts_about(slide: SlideReading) -> list[str]:
    """Return what keeps a slide's category from being confirmed, even if the slide is reviewed."""
    found = [] if slide.deposits is None else slide.deposits.doubts
    own = [f"{slide.name} {slide.contradiction}."] if slide.contradiction else []
    return own + [f"{slide.name}: {doubt}" for doubt in found]


def _use_of(slide: SlideReading) -> str:
    if slide.accepted_mm is None and not (slide.accepted_cells or slide.remarks.set_categories):
        return f"{slide.name} is left out, since it holds no node."
    return f"{slide.name} adds no node, but the tumour that was accepted on it counts."
