"""Putting what is known of each slide into its case."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from napari_mvh.cohorts.cases import Grouping
from napari_mvh.cohorts.sections import NO_PROPOSAL, Proposal, Section
from napari_mvh.cohorts.slide_names import sections_named
from napari_mvh.cohorts.stains import Stain
from napari_mvh.results.cases.amendments import is_state_of
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.staging import Case

CaseCache = dict[str, tuple[Case, Case]]
"""Each case of one grouping before and after its proposals, so that a long list redoes only those that change."""


def cases_of(
    grouping: Grouping,
    readings: Sequence[SlideReading],
    with_record: Callable[[Case], Case] = lambda case: case,
    cache: CaseCache | None = None,
) -> list[Case]:
    """Group slides into cases, sorted by name. A reviewer's move of a slide overrides the grouping.

    `with_record` adds a case's record. It sees the slides before anything is proposed for them, as release 0.2 did.
    """
    by_the_rule = {slide: case for case, slides in grouping.cases.items() for slide in slides}
    names = {case.casefold(): case for case in grouping.cases}
    members: dict[str, list[SlideReading]] = {}
    renamed: dict[str, str] = {}
    for reading in readings:
        ruled = by_the_rule.get(reading.name, reading.name)
        moved = reading.remarks.case
        name = (moved if moved in grouping.cases else names.setdefault(moved.casefold(), moved)) if moved else ruled
        renamed[ruled] = ruled if renamed.get(ruled) == ruled else name
        node = grouping.nodes.get(reading.name, "")
        members.setdefault(name, []).append(replace(reading, node=node) if node else reading)
    listed = {reading.name for reading in readings}
    for case, slides in grouping.cases.items():
        for slide in (*slides, *grouping.absent.get(case, ())):
            if slide not in listed:
                members.setdefault(renamed.get(case, case), []).append(SlideReading(slide, "missing"))
    chosen = frozenset(grouping.given_to_cytokeratin)
    cache = {} if cache is None else cache
    for name in members:
        plain = with_record(Case(name, members[name]))
        if name not in cache or cache[name][0] != plain:
            cache[name] = plain, _with_proposals(plain, grouping.sections, chosen)
    return [cache[name][1] for name in sorted(members)]


def joined_slides(case: Case) -> list[list[SlideReading]]:
    """Return the slides of each block that has several."""
    blocks: dict[str, list[SlideReading]] = {}
    for slide in case.slides:
        blocks.setdefault(slide.block, []).append(slide)
    return [slides for block, slides in blocks.items() if block and len(slides) > 1]


def describe_joined(case: Case) -> list[str]:
    return [f"{' + '.join(each.name for each in slides)} ({slides[0].block_name})" for slides in joined_slides(case)]


def _with_proposals(case: Case, listed: Mapping[str, Section], given_to_cytokeratin: frozenset[str]) -> Case:
    """Propose blocks, levels and stains, but not for slides that were signed without, whose stage they could alter."""
    signed = case.last_sign_off
    if signed is not None and not signed.slides:
        return case
    without = [] if signed is None else [state for state in signed.slides if not state.has_proposals]
    names = tuple(slide.name for slide in case.slides)
    looking_like_he = frozenset(slide.name for slide in case.slides if slide.colours == Stain.HE)
    slides = []
    for slide, named in zip(case.slides, sections_named(case.name, names, looking_like_he), strict=True):
        is_chosen = named.stain is None and slide.name in given_to_cytokeratin
        said = replace(named, stain=Stain.CYTOKERATIN) if is_chosen else named
        proposal = Proposal(listed.get(slide.name, NO_PROPOSAL.listed), said)
        is_settled = any(is_state_of(state, slide) for state in without)
        slides.append(slide if is_settled else slide.placed(slide.node, proposal))
    return _warning_of_joins(Case(case.name, slides, case.record))


def _warning_of_joins(case: Case) -> Case:
    """Add a warning if the stage rests on a block that only names propose."""
    found = [(slide, slide.deposits) for slide in case.slides if slide.deposits and slide.deposits.category.is_positive]
    if len(found) < 2:
        return case
    # Staging takes time, so first see whether the number of positive nodes can matter at all.
    rules, gravest = found[0][1].rules, max(deposits.category for _, deposits in found)
    if rules.stage([gravest]) == rules.stage([gravest] * sum(slide.positive_nodes() for slide, _ in found)):
        return case
    blocks = Counter(slide.block for slide, _ in found)
    joined = next(
        (slide for slide, _ in found if slide.block and blocks[slide.block] > 1 and not slide.stated.block), None
    )
    if joined is None or case.stage is None:
        return case
    apart = replace(case, slides=[_without_named_block(slide) for slide in case.slides])
    if apart.stage == case.stage:
        return case
    cause = f"Only its name says that it shows the same nodes as the other slides of block {joined.block_name}."
    doubt = f"{cause} Apart, they give {apart.stage or 'no certain stage'}. Check the blocks."
    warned = replace(joined, warnings=(*joined.warnings, doubt))
    return replace(case, slides=[warned if slide is joined else slide for slide in case.slides])


def _without_named_block(slide: SlideReading) -> SlideReading:
    if slide.proposal is None:
        return slide
    return replace(slide, proposal=replace(slide.proposal, named=replace(slide.proposal.named, block="")))
