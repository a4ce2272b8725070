"""Deposits, categories and stages, against cases worked by hand from AJCC's rules."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely

from napari_mvh.features.bag import Layout
from napari_mvh.models.card import read_card
from napari_mvh.models.catalogue import find_model
from napari_mvh.models.prediction import Prediction
from napari_mvh.regions.formats.any_format import read_annotations
from napari_mvh.regions.roi import Roi, tiles_under
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.cases.deposits import deposits_on
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.cases.wording import case_answer, deposit_answer
from napari_mvh.results.review import Review, examples_among, finding_meant, rescored
from napari_mvh.results.settings import AnalysisSettings

CARD = read_card(find_model("lymph-node")).model_copy(update={"roi_threshold": 0.45})


def analysis_of(scores=(0,), status="complete", mpp=1.0, card=CARD, **settings):
    """A row of tiles of 100 pixels, with these scores for tumour."""
    scores = np.array(scores, float)
    layout = Layout(np.c_[100 * np.arange(len(scores)), 0 * scores].astype(int), (100, 100), (mpp, mpp), None)
    found = int(scores.max() > 0.5)
    parts = dict.fromkeys(Prediction.__dataclass_fields__) | {
        "probabilities": np.eye(2)[found],
        "class_index": found,
        "uncertain": False,
        "tile_scores": np.c_[1 - scores, scores],
    }
    return Analysis(Path("a.svs"), card, AnalysisSettings(**settings), status, layout, Prediction(**parts))


def deposit(length_um, left=0, name="tumour", state="accepted"):
    corners = [(left, 1000), (left + length_um / 2, 1010), (left + length_um, 1000), (left + length_um / 2, 990)]
    return Roi(shapely.Polygon(corners), name, state=state)


def slide(*rois, node="", status="complete"):
    return replace(SlideReading.of("a", analysis_of(status=status), Review(rois)), node=node)


def case_of(*lengths_um):
    return Case("x", [slide(deposit(length)) if length else slide() for length in lengths_um])


@pytest.mark.parametrize(
    ("lengths_um", "stage", "positive"),
    [
        ([0, 0], "pN0", 0),
        ([30, 0], "pN0(i+)", 0),
        ([200] * 12, "pN0(i+)", 0),
        ([201, 0], "pN1mi", 1),
        ([2000, 100], "pN1mi", 1),
        ([2000] * 11, "pN1mi", 11),
        ([2001, 0], "pN1", 1),
        ([2001, 201, 201, 200, 200], "pN1", 3),
        ([2001, 201, 201, 201], "pN2", 4),
        ([5000] * 9 + [150], "pN2", 9),
        ([5000] + [300] * 9, "pN3", 10),
    ],
)
def test_each_boundary(lengths_um, stage, positive):
    case = case_of(*lengths_um)
    assert (case.stage, case.positive_nodes, case.examined_nodes) == (stage, positive, len(lengths_um))
    assert case.largest_deposit_mm == max(lengths_um) / 1000


@pytest.mark.parametrize("status", ["failed", "partial", "no_tissue", "missing"])
@pytest.mark.parametrize(("other_um", "largest"), [(0, None), (3000, 3)])
def test_a_slide_that_was_not_seen_whole_leaves_the_case_without_a_stage(status, other_um, largest):
    unseen = slide(status=status) if status == "partial" else SlideReading("a", status)
    case = Case("x", [*case_of(other_um).slides, unseen])
    assert (case.status, case.stage, case.positive_nodes, case.largest_deposit_mm) == ("partial", None, None, largest)
    assert len(case.warnings) == 1
    assert case_answer(case) == "partial, 2 slides."


def test_levels_of_one_node_count_once():
    levels = [slide(deposit(length), node="1") for length in (3000, 500, 400, 100)]
    case = Case("x", [*levels, slide(node="2")])
    assert (case.stage, case.positive_nodes, case.examined_nodes) == ("pN1", 1, 2)


@pytest.mark.parametrize(
    ("rois", "largest_mm"),
    [
        ([deposit(1500), deposit(1400, left=1600)], 1.5),
        ([deposit(1500), deposit(1400, left=1000, name="Tumor: Invasive")], 2.4),
        ([deposit(1500, name="Metastasis"), deposit(3000, state="rejected")], 1.5),
        ([deposit(100), deposit(9000, name="Stroma"), deposit(9000, name="normal")], 0.1),
        ([Roi(shapely.MultiPoint([(0, 0), (5000, 0)]), "tumour")], 0),
    ],
    ids=["apart", "overlapping", "rejected", "other classes", "points"],
)
def test_what_makes_one_deposit(rois, largest_mm):
    found = deposits_on(analysis_of(), Review(tuple(rois)))
    assert (found.largest.length_mm, found.warnings) == (largest_mm, ())


def test_an_outline_that_might_be_a_deposit_is_named():
    case = Case("x", [slide(deposit(900, name="Herd"), deposit(900, name=""))])
    assert (case.largest_deposit_mm, "Herd, unclassified" in case.warnings[0]) == (None, True)


def test_a_real_section_with_two_deposits_in_one_outline(data):
    (outline,) = read_annotations(data / "camelyon16/tumor_001-overview.geojson")
    assert outline.diameter_um((7.776, 7.776)) == pytest.approx(1320, abs=10)
    case = Case("x", [SlideReading.of("a", analysis_of(mpp=7.776), Review((outline,)))])
    assert (case.stage, round(case.largest_deposit_mm, 2)) == ("pN1mi", 1.32)


def test_the_stage_follows_the_review_and_the_models_stays_beside_it():
    analysis = analysis_of([0.8] * 25 + [0] + [0.9] * 3, max_rois=1)

    def case(review):
        return Case("x", [SlideReading.of("a", analysis, review)])

    assert case_answer(case(Review())) == "pN1a (not yet confirmed), 1 of 1 node positive, largest deposit 2.50 mm."
    small, large = replace(analysis, settings=AnalysisSettings()).rois()
    review = Review((replace(large, state="rejected"),), finished=True, finished_on=analysis.key)
    assert (case(review).stage, case(review).model_stage, case(review).confirmed_stage) == ("pN1mi", "pN1", None)
    review = review.changing([small], [replace(small, state="accepted")])
    assert case_answer(case(review)) == (
        "pN1mi (confirmed), 1 of 1 node positive, largest deposit 0.32 mm, pN1 by the model alone."
    )


def test_a_size_just_past_a_limit_shows_it_and_asks_for_a_check():
    found = deposits_on(analysis_of(), Review((deposit(2003, state="open"),)))
    assert deposit_answer(found, analysis_of()) == "Largest deposit 2.003 mm, not yet checked: macrometastasis."
    assert "close to the limit of 2 mm" in found.warnings[0]


def test_only_a_model_with_size_rules_stages():
    assert deposits_on(analysis_of(card=read_card(find_model("phantom"))), Review()) is None


def test_a_class_has_the_models_colour_however_it_is_spelled():
    analysis = analysis_of([0.9])
    imported, other = rescored([replace(deposit(9, name=name), colour=(1, 2, 3)) for name in ("Tumor", "x")], analysis)
    assert (imported.colour, other.colour) == (analysis.rois()[0].colour, (1, 2, 3))


def test_a_word_for_tumour_does_not_stand_for_another_finding():
    assert finding_meant("Tumor", CARD.model_copy(update={"classes": ("normal", "stroma")})) is None


def test_a_tile_that_is_mostly_past_the_edge_is_under_an_outline_of_the_rest():
    (tiles,) = tiles_under([Roi(shapely.box(0, 0, 130, 100))], np.array([[0, 0], [100, 0]]), (100, 100), (130, 100))
    assert tiles.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("drawn", "shows"),
    [(["a"], ["normal"]), (["a", "b"], ["b"]), (["a", "b", "normal"], ["normal"]), (["a", "b", "c"], [])],
)
def test_a_rejection_never_adds_a_third_class(drawn, shows):
    rois = [*(deposit(9, name=name) for name in drawn), deposit(9, name="a", state="rejected")]
    assert [name for name, _ in examples_among(rois, "normal")] == drawn + shows
