"""Counting each node once, however many levels and stains of its block show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.slide_names import blocks_mentioned
from napari_mvh.cohorts.stains import Stain
from napari_mvh.models.size_rules import Category, SizeRules
from napari_mvh.results.cases.node_tally import NodeTally, range_text
from napari_mvh.results.cases.particulars import BlockCount
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.section_tally import tally_of_section
from napari_mvh.text import counted


@dataclass(frozen=True)
class Block:
    """Slides that show the same nodes. An H&E slide without a block is one by itself."""

    key: str
    slides: Sequence[SlideReading]
    rules: SizeRules
    entered: BlockCount | None

    @property
    def title(self) -> str:
        named = next((slide for slide in self.slides if slide.block), None)
        return self.slides[0].name if named is None else f"Block {named.block_name}"

    @cached_property
    def shown(self) -> NodeTally:
        """What the slides alone tell."""
        return NodeTally.of_levels(self._count, self._sections)

    @cached_property
    def tally(self) -> NodeTally:
        nodes = self.entered.nodes if self.entered and self.is_counted_by_hand else None
        return self.shown if nodes is None else NodeTally.of(len(nodes), nodes)

    @property
    def by_the_model(self) -> NodeTally:
        slides = [slide for slide in self.slides if not slide.is_left_out]
        levels = (tally_of_section(each.deposits, each.remarks, self._count, by_the_model=True) for each in slides)
        return NodeTally.of_levels(self._count, levels)

    @property
    def is_counted_by_hand(self) -> bool:
        return self.entered is not None and self.entered.evidence == self._evidence and not self.refusal(self.entered)

    def counted_as(self, nodes: Sequence[Category]) -> BlockCount:
        return BlockCount(nodes=tuple(sorted(nodes, reverse=True)), evidence=self._evidence)

    def refusal(self, count: BlockCount) -> str:
        """Say why a count cannot be right, or return "". It may not hide a deposit, nor claim a graver one."""
        if count.nodes[0] > self.shown.most[0]:
            return f"No slide of it shows {count.nodes[0].text}. Outline that, or set the node's category."
        hidden = next((shown for said, shown in zip(count.nodes, self.shown.least, strict=False) if said < shown), None)
        return "" if hidden is None else f"One of its slides shows more nodes with {hidden.text}. Correct that first."

    @property
    def question(self) -> str:
        """What the reviewer has to settle about this block, or ""."""
        if self.is_counted_by_hand:
            return ""
        # An immunostain often loses tissue, so it raises a doubt only by showing more nodes than the H&E.
        counts = sorted({slide.nodes for slide in self.slides if slide in self._counting or slide.nodes > self._count})
        if self.entered is not None:
            doubt = "has changed since its nodes were counted"
        elif not self.shown.is_settled:
            affected = range_text(sum(map(bool, self.shown.least)), sum(map(bool, self.shown.most)))
            doubt = f"has tumour in {affected} of {self._count} nodes, but its slides leave open how many of each kind"
        elif len(counts) > 1:
            doubt = f"shows {counts[0]} to {counts[-1]} nodes on its levels, and counts as {self._count}"
        elif not any(map(_shows_its_nodes, self.slides)):
            doubt = f"has no H&E, and counts as {counted(self._count, 'node')}"
        else:
            return ""
        return f"{self.title} {doubt}. Confirm its counts in the Case tab."

    @cached_property
    def _counting(self) -> list[SlideReading]:
        """The slides that say how many nodes there are. An immunostain does so only in a block without H&E."""
        slides = [slide for slide in self.slides if not slide.is_left_out]
        return [slide for slide in slides if _shows_its_nodes(slide)] or slides

    @cached_property
    def _count(self) -> int:
        return max(slide.nodes for slide in self._counting)

    @cached_property
    def _sections(self) -> list[NodeTally]:
        """Copies of a file are one section."""
        distinct = {slide.slide_key or place: slide for place, slide in enumerate(self.slides)}
        return [_section(slide, self._count, self.rules) for slide in distinct.values()]

    @property
    def _evidence(self) -> tuple[tuple[Category, ...], ...]:
        return tuple(sorted(nodes for section in self._sections for nodes in (section.least, section.most)))


@dataclass(frozen=True)
class Blocks:
    """All of a case's slides, sorted into blocks."""

    blocks: Sequence[Block]
    strays: Sequence[SlideReading]
    """Slides that add no node, and may be sections of any block."""
    rules: SizeRules

    @cached_property
    def tally(self) -> NodeTally:
        known = NodeTally.total(block.tally for block in self.blocks)
        strays = (_section(slide, known.examined, self.rules) for slide in self.strays)
        return NodeTally.of_levels(known.examined, [known, *strays])

    @property
    def by_the_model(self) -> NodeTally:
        known = NodeTally.total(block.by_the_model for block in self.blocks)
        strays = [slide for slide in self.strays if not slide.is_left_out]
        found = (tally_of_section(each.deposits, each.remarks, known.examined, by_the_model=True) for each in strays)
        return NodeTally.of_levels(known.examined, [known, *found])

    @property
    def questions(self) -> list[str]:
        found = [question for block in self.blocks if (question := block.question)] + self._maybe_one_block
        if names := [each.name for each in self.strays if _section(each, 1, self.rules).most[0]]:
            found.append(
                f"The tumour on {first_few(names)} counts for the worst node, but may lie in another."
                " Enter its block in the Case tab."
            )
        elif names := [slide.name for slide in self.strays if not slide.is_left_out]:
            found.append(
                f"No node is counted for {first_few(names)}, which is not H&E. Enter its block in the Case tab."
            )
        return found

    @property
    def _maybe_one_block(self) -> list[str]:
        """Ask about slides that add nodes of their own, although their names hint at a block that they share."""
        namesakes: dict[str, list[Block]] = {}
        for block in self.blocks:
            for mentioned in {each for slide in block.slides for each in blocks_mentioned(slide.name)}:
                namesakes.setdefault(mentioned, []).append(block)
        shared = {block.key for blocks in namesakes.values() if len(blocks) > 1 for block in blocks}
        names = [
            first.name
            for block in self.blocks
            if (first := block.slides[0]).proposal is not None
            and not any(slide.stated.block for slide in block.slides)
            and (block.key in shared or (first.level and not first.block and len(self.blocks) > 1))
        ]
        doubt = f"The nodes of {first_few(names)} count apart, but may be levels or parts of nodes on other slides."
        return [f"{doubt} Enter the blocks in the Case tab."] if names else []


def sort_into_blocks(slides: Sequence[SlideReading], rules: SizeRules, counts: Mapping[str, BlockCount]) -> Blocks:
    """At least one of the slides must not be left out."""
    named = {slide.slide_key: slide.block for slide in reversed(slides) if slide.slide_key and slide.block}
    has_own_nodes = any(map(_shows_its_nodes, slides))
    members: dict[str, list[SlideReading]] = {}
    strays = []
    for place, slide in enumerate(slides):
        key = named.get(slide.slide_key) or slide.block
        if not key and not _shows_its_nodes(slide) and has_own_nodes:
            strays.append(slide)
        else:
            members.setdefault(key or slide.slide_key or f"slide {place}", []).append(slide)
    for key in [key for key, own in members.items() if all(slide.is_left_out for slide in own)]:
        strays += members.pop(key)
    if len(members) == 1:  # There is no other block that they could be from.
        (only,) = members.values()
        only += strays
        strays = []
    return Blocks([Block(key, own, rules, counts.get(key)) for key, own in members.items()], strays, rules)


def _shows_its_nodes(slide: SlideReading) -> bool:
    """Nodes are counted on H&E. On another stain, only a number that the reviewer entered is relied on."""
    return not slide.is_left_out and (slide.stain == Stain.HE or slide.remarks.nodes is not None)


def _section(slide: SlideReading, nodes_in_block: int, rules: SizeRules) -> NodeTally:
    """On a slide that is left out, only what a person accepted, counted or set counts."""
    if not slide.is_left_out or (slide.deposits and not slide.deposits.unchecked):
        count = slide.nodes if _shows_its_nodes(slide) else nodes_in_block
        return tally_of_section(slide.deposits, slide.remarks, count)
    said = [each.category for each in slide.remarks.set_categories]
    return NodeTally.of(1, [rules.category(slide.accepted_mm, slide.accepted_cells), *said])
