"""Everything that a reviewer accepted or typed either counts in the stage, or blocks it with a reason."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mvh.models.size_rules import STAGES
from napari_mvh.regions.formats.any_format import read_annotations
from napari_mvh.regions.roi import Roi
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.cases.closeness import largest_group_mm
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.record import CaseRecord
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.reports.case_report import case_page, slide_part
from napari_mvh.results.review import Review
from napari_mvh.results.scope import ANOTHER_STAIN, Scope
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.tissue.tissue_map import TissueMap
from tests.helpers import SEEDED
from tests.results.test_sign_off import reading
from tests.results.test_staging import analysis_of, deposit

FAILED = Analysis(analysis_of().source, analysis_of().card, analysis_of().settings, "failed", error="It crashed.")


@pytest.mark.parametrize(
    ("slides", "stage", "positive", "examined"),
    [
        ([reading(), reading(deposit(500), nodes=0)], "pN1mi", 1, 1),
        ([reading(nodes=3), reading(deposit(100), nodes=0)], "pN0(i+)", 0, 3),
        ([reading(deposit(500)), reading(), reading(deposit(2500), nodes=0)], "pN1", 1, 2),
        ([reading(deposit(500)), reading(node="B"), reading(deposit(2500), nodes=0, node="b")], "pN1", 2, 2),
        ([reading(), reading(deposit(500, state="open"), nodes=0)], "pN0", 0, 1),
        ([reading(), reading(nodes=0, conclusion="ITC")], None, None, None),
    ],
)
def test_an_accepted_deposit_on_an_immunostain_counts_and_adds_no_node(slides, stage, positive, examined):
    case = Case("x", slides)
    assert (case.confirmed_stage, case.positive_nodes, case.examined_nodes) == (stage, positive, examined)


def test_a_deposit_on_a_slide_whose_analysis_failed_is_in_the_reports_summary():
    review = Review((deposit(5000),))
    failed = SlideReading.of("b", FAILED, review, (0.5, 0.5))
    case = Case("x", [reading(), failed])
    assert (case.stage, case.largest_deposit_mm) == (None, 2.5)
    summary = case_page(case, [slide_part(failed, FAILED, review, None)]).partition('class="slide"')[0]
    assert ("deposit so far: <b>2.50 mm" in summary, "2.50\u00a0mm, accepted" in summary) == (True, True)


@pytest.mark.parametrize(
    "name",
    [
        *("Macrometastasis", "Micrometastasis", "micro-metastases", "Macro", "micromet", "ITC", "ITCs", "mets"),
        *("Isolated tumour cells", "isolated_tumor_cells", "Metastatic carcinoma", "Tumour deposit", "Carcinoma: ILC"),
    ],
)
def test_the_fields_words_name_a_deposit(name):
    assert Case("x", [reading(deposit(500, name=name))]).confirmed_stage == "pN1mi"
    unmeasured = Case("x", [reading(conclusion=name)])
    assert (unmeasured.stage, unmeasured.warnings) == (None, ["a is called positive, but has no outline to measure."])


@pytest.mark.parametrize(
    ("length_um", "conclusion", "stage", "confirmed"),
    [
        (0, "No metastasis found", "pN0", True),
        (0, "Negative for carcinoma; capsular naevus", "pN0", True),
        (0, "negative, apart from ITC", None, False),
        (0, "suspicious", None, False),
        (0, "pN1mi", None, False),
        (500, "Micrometastasis (0.5 mm)", "pN1mi", True),
        (500, "positive", "pN1mi", True),
        (500, "macrometastasis", "pN1mi", False),
        (500, "isolated tumour cells", "pN1mi", False),
        (500, "benign", "pN1mi", False),
    ],
)
def test_a_slides_conclusion_is_compared_with_its_outlines(length_um, conclusion, stage, confirmed):
    case = Case("x", [reading(*[deposit(length_um)] * bool(length_um), conclusion=conclusion)])
    assert (case.stage, bool(case.confirmed_stage), not case.reasons_to_ask) == (stage, confirmed, confirmed)
    assert bool(case.warnings) != confirmed


@pytest.mark.parametrize(("name", "stage"), [("Stroma", "pN0"), ("normal", "pN0"), ("Läsion", None), ("", None)])
def test_an_outline_of_an_unknown_class_blocks_the_stage(name, stage):
    case = Case("x", [reading(deposit(500, name=name))])
    assert (case.stage, "may or may not be deposits" in str(case.warnings)) == (stage, stage is None)


@pytest.mark.parametrize(
    ("conclusion", "asks"),
    [
        *((text, True) for text in ("pN1", "pN1a", "pN1mi(sn)", "ypN1a", "pT2pN1a", "pN0", "negative", "see text")),
        *((text, False) for text in ("pN0(i+)", "ypN0 (i+)(sn)", "PN0i+", "isolated tumour cells")),
    ],
)
def test_a_cases_conclusion_against_its_outlines_is_asked_about(conclusion, asks):
    case = Case("x", [reading(deposit(100))], CaseRecord(conclusion=conclusion))
    assert (len(case.reasons_to_ask), case.confirmed_stage is None) == (asks, asks)


def _tissue_with_glass(left, right):
    mask = np.ones((200, 600), bool)
    mask[:, left // 10 : right // 10] = False
    return TissueMap(TileGrid(100, 100, 60, 20), 10, mask, ~mask & False, mask)


@pytest.mark.parametrize(
    ("gap_um", "is_glass", "is_uncertain"),
    [(80, True, True), (140, False, True), (650, True, True), (400, False, False), (1500, True, False)],
)
def test_halves_that_may_be_one_deposit_are_uncertain_until_the_reviewer_decides(gap_um, is_glass, is_uncertain):
    analysis = replace(analysis_of(), tissue=_tissue_with_glass(1500, 1500 + gap_um * is_glass))
    review = Review((deposit(1500), deposit(1500, left=1500 + gap_um)))
    before, kept_apart = (
        Case("x", [SlideReading.of("a", analysis, each)]) for each in (review, review.finishing(analysis, ""))
    )
    assert (before.stage, before.is_uncertain, "lie close" in str(before.warnings)) == ("pN1mi", *[is_uncertain] * 2)
    assert (kept_apart.confirmed_stage, kept_apart.is_uncertain) == ("pN1mi", False)


@pytest.mark.parametrize(("gap_um", "is_glass", "cells"), [(150, False, 80), (650, True, 80), (650, False, 50)])
def test_many_single_cells_are_joined_as_a_few_outlines_would_be(gap_um, is_glass, cells):
    """Two rows of 50 and 30 cells, 10 µm wide and 20 µm apart, lie on either side of a gap."""
    lefts = [*range(510, 1500, 20), *range(1500 + gap_um, 2100 + gap_um, 20)]
    areas = [shapely.box(left, 500, left + 10, 510) for left in lefts]
    tissue = _tissue_with_glass(1500, 1500 + gap_um * is_glass)
    assert largest_group_mm(areas, (1, 1), tissue) == pytest.approx(cells * 2**0.5 / 100)


def test_a_field_of_small_nests_is_no_sure_case_of_isolated_cells():
    nests = [Roi(shapely.Point(160 * (n % 10), 160 * (n // 10)).buffer(75), "tumour") for n in range(60)]
    case = Case("x", [SlideReading.of("a", analysis_of(), Review(tuple(nests)))])
    assert (case.stage, case.is_uncertain) == ("pN0(i+)", True)


def test_deposits_in_normal_tissue_stay_separate_and_sure(data):
    outlines = read_annotations(data / "camelyon16/tumor_001-overview.geojson")
    case = Case("x", [SlideReading.of("a", analysis_of(mpp=7.776), Review(tuple(outlines)))])
    assert (case.stage, case.is_uncertain) == ("pN1mi", False)


@st.composite
def slides(draw):
    """Return a slide in any state, and the sizes of the deposits that a person accepted on it."""
    lengths = draw(st.lists(st.sampled_from([30, 500, 2500]), max_size=2))
    names = st.sampled_from(["tumour", "Tumor: Invasive", "ITC", "Macrometastasis", "Herd", ""])
    rois = [deposit(length, left=5000 * place, name=draw(names)) for place, length in enumerate(lengths)]
    remarks = {
        "nodes": draw(st.sampled_from([None, None, 0, 0, 1, 3])),
        "node": draw(st.sampled_from(["", "", "A", "B"])),
        "conclusion": draw(st.sampled_from(["", "", "", "", "normal", "tumour", "?"])),
    }
    review = Review(tuple(rois), mpp=draw(st.sampled_from([None] * 5 + [1.0]))).remarking(**remarks)
    sound = analysis_of()
    other_stain = replace(sound, scope=Scope(stain="other", problems={ANOTHER_STAIN: "It is not H&E."}))
    analysis = draw(st.sampled_from([sound, sound, replace(sound, nodes=()), other_stain, FAILED, None]))
    review = review.finishing(analysis, "") if draw(st.booleans()) else review
    pixel_um = draw(st.sampled_from([(1.0, 1.0), None]))
    if analysis is None:
        return SlideReading.without_result("a", "missing", review, None, pixel_um), lengths
    found = SlideReading.of("a", analysis, review, pixel_um)
    return found.failed() if draw(st.integers(0, 5)) == 0 else found, lengths


@settings(SEEDED, max_examples=150)
@given(st.lists(slides(), min_size=1, max_size=3))
def test_no_accepted_deposit_is_ever_missing_from_a_stage(drawn):
    case = Case("x", [reading(), *(slide for slide, _ in drawn)])
    largest_um = max((length for _, lengths in drawn for length in lengths), default=0)
    if case.stage is None:
        assert case.warnings
    else:
        assert min(STAGES.index(case.stage), 3) == [0, 30, 500, 2500].index(largest_um)
        assert case.largest_deposit_mm == largest_um / 1000
