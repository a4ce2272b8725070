"""Levels and stains of a block show the same nodes, which count once."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mvh.cohorts.stains import Stain
from napari_mvh.models.size_rules import AXILLA, Category
from napari_mvh.results.cases.record import CaseRecord
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.cases.wording import what_was_signed
from napari_mvh.results.remarks import Remarks
from napari_mvh.results.store.cases_file import write_cases
from tests.helpers import SEEDED, read_rows
from tests.results.test_nodes import NODES, case_of, deposit_in
from tests.results.test_sign_off import reading
from tests.results.test_staging import deposit
from tests.results.test_synopsis import ITC, MACRO, MICRO, cells_in, counts

NEGATIVE = Category.NEGATIVE
CK = Stain.CYTOKERATIN


def level(block, *lengths_um, stain=None):
    """A reviewed slide with an outlined node for each length, and a deposit of that length in it."""
    rois = [deposit_in(place, length) for place, length in enumerate(lengths_um) if length]
    (slide,) = case_of(*rois, nodes=NODES[: len(lengths_um)], finished=True).slides
    return stained(slide, block, stain)


def stained(slide, block, stain):
    return replace(slide, remarks=slide.remarks.but(node=block, stain=stain))


@pytest.mark.parametrize(
    ("slides", "category", "expected", "asked"),
    [
        ([level("A", 0), level("A", 100), level("A", 300, stain=CK), level("B", 0, 0)], "pN1mi", "3 0 1 0", ""),
        ([level("A", 2500, 300, 100), level("A", 0, 0, 0)], "pN1a", "3 1 1 1", ""),
        ([level("A", 0, 0), level("A", 100, stain=CK)], "pN0(i+)", "2 0 0 1", ""),
        ([level("A", 2500, 0), level("A", 0, 300)], "pN1a", "2 1 0-1 0", "tumour in 1 to 2 of 2 nodes"),
        ([level("A", 2500, 300, 0, 0), level("A", 0, 0, 300, 300)], None, "4 1 1-3 0", "2 to 4 of 4"),
        ([level("A", 0, 0), level("A", 0, 0, 0)], "pN0", "3 0 0 0", "2 to 3 nodes on its levels"),
        ([level("A", 0), level("A", 300, 300, stain=CK)], "pN1mi", "1 0 1 0", "1 to 2 nodes on its levels"),
        ([level("A", 0), level("B", 300, stain=CK)], "pN1mi", "2 0 1 0", "Block B has no H&E"),
        ([level("A", 0), level("", 300, stain=CK)], "pN1mi", "1 0 1 0", ""),
        ([level("A", 300), level("B", 0), level("", 300, stain=CK)], "pN1mi", "2 0 1-2 0", "Enter its block"),
        ([level("A", 0), level("B", 0), level("", 0, stain=Stain.OTHER)], "pN0", "2 0 0 0", "Enter its block"),
        ([level("A", 0), level("A", 2500, stain=Stain.OTHER)], "pN1a", "1 1 0 0", ""),
        ([level("", 300, stain=CK)], "pN1mi", "1 0 1 0", "has no H&E"),
        ([reading(deposit(2500), deposit(2500, left=5000), nodes=3)], "pN1a", "3 1-2 0 0", "1 to 2 of 3"),
        ([level("A", 0, 0), reading(deposit(300), deposit(300, left=5000), nodes=0)], "pN1mi", "2 0 1-2 0", "1 to 2"),
        (
            [level("A", 0), stained(reading(deposit(2500, state="open"), nodes=0), "", CK)],
            "pN0",
            "1 0 0 0",
            "do not count",
        ),
        ([reading(deposit(2500), nodes=6, positive_nodes=3)], "pN1a", "6 1-3 0-2 0", "3 of 6"),
        ([level("A", 0, 0), stained(reading(cells_in(0, 250)), "A", CK)], None, "2 0 0-1 0-2", "1 to 2 of 2"),
    ],
)
def test_each_node_counts_once_and_what_cannot_be_known_is_asked(slides, category, expected, asked):
    case = Case("x", slides)
    assert (case.category, " ".join(counts(case)).replace(" to ", "-")) == (category, expected)
    assert ([asked in each for each in case.reasons_to_ask], case.is_uncertain) == ([True] * bool(asked), bool(asked))
    assert set(case.reasons_to_ask) <= set(case.warnings)


def test_the_reviewers_count_settles_a_block_until_its_deposits_change():
    slides = [level("A", 2500, 300, 0, 0), level("A", 0, 0, 300, 300)]
    (block,) = Case("x", slides).blocks
    record = CaseRecord(block_counts={block.key: block.counted_as([MICRO, MICRO, MICRO, MACRO])})
    settled = Case("x", slides, record)
    assert (settled.confirmed_stage, counts(settled), settled.warnings) == ("pN2", ("4", "1", "3", "0"), [])
    changed = Case("x", [slides[0], level("A", 0, 0, 0, 0)], record)
    assert (changed.category, "has changed since" in str(changed.reasons_to_ask)) == ("pN1a", True)
    hiding = ([MICRO] * 4, [MACRO, ITC, NEGATIVE, NEGATIVE])
    assert all(block.refusal(block.counted_as(nodes)) for nodes in hiding)


def test_a_range_of_positive_nodes_is_never_given_as_a_count(tmp_path):
    case = Case("x", [level("A", 2500, 0), level("A", 0, 300)])
    write_cases(tmp_path, [case], with_stages=True)
    (row,) = read_rows(tmp_path / "cases.csv")
    assert (row["positive_nodes"], "lower end of a range, 1 to 2" in row["warnings"]) == ("1", True)
    assert "1 to 2 of 2 nodes positive" in what_was_signed(case.signed("A", "pN1a"))


def test_a_metastasis_outside_the_nodes_may_be_another_nodes():
    case = case_of(deposit_in(1, 2500), deposit_in(0, 500, top=4500), remarks=Remarks())
    assert counts(case) == ("5", "1", "0 to 1", "0")


def test_an_entered_number_of_positive_nodes_hides_no_later_deposit_unnoticed():
    case = case_of(deposit_in(0, 300), deposit_in(1, 300), remarks=Remarks(positive_nodes=1), finished=True)
    assert case.reasons_to_ask == case.warnings == ["a has 2 positive nodes by its outlines, but 1 was entered."]


LENGTHS_UM = st.sampled_from([0, 0, 100, 300, 2500])


@settings(SEEDED, max_examples=60)
@given(st.data())
def test_the_true_counts_lie_within_the_ranges_however_the_nodes_are_numbered(data):
    slides, truth = [], []
    for block in "AB":
        nodes = data.draw(st.integers(1, 4))
        levels = data.draw(st.lists(st.lists(LENGTHS_UM, min_size=nodes, max_size=nodes), min_size=1, max_size=3))
        truth += [AXILLA.category(max(lengths) / 1000 or None) for lengths in zip(*levels, strict=True)]
        for place, lengths in enumerate(levels):
            named, stain = (
                data.draw(st.sampled_from([(block, None), (block, CK), ("", CK)])) if place else (block, None)
            )
            slides.append(level(named, *data.draw(st.permutations(lengths)), stain=stain))
    case = Case("x", slides)
    assert case.nodes.examined == len(truth)
    for category in (ITC, MICRO, MACRO):
        fewest, most = case.nodes.with_only(category)
        assert fewest <= truth.count(category) <= most
        assert fewest == most or case.questions
    assert case.stage in (None, AXILLA.stage(truth))
