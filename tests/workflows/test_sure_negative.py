"""A metastasis never gets a sure negative, however it is stored or spoilt, and a sound negative stays sure."""

import os

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_mvh
from napari_mvh.errors import SlideError
from napari_mvh.models.model import Model
from napari_mvh.results import wording
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.quality import areas_mm2
from napari_mvh.results.review import Review
from napari_mvh.results.store.snapshot import load_snapshot
from napari_mvh.workflows.analysis import refine
from tests.encoders.remembering import remember_features
from tests.helpers import SEEDED, read_json, write_tiff
from tests.workflows.spoilt_slides import DEPOSIT, MPP, PENS, STORAGES, TILE, faded, inked, node, on_glass


@pytest.fixture(autouse=True)
def _without_offset_tiles(monkeypatch):
    """They only sharpen the outlines, and they would double the time."""
    monkeypatch.setattr(refine, "_MIN_OFFSET_TILE_LIMIT", 0)
    monkeypatch.setattr(refine, "_OFFSET_TILES_PER_TILE", 0)
    remember_features(monkeypatch)


def analysed(folder, pixels, storage="tiff", **options):
    return napari_mvh.analyse(STORAGES[storage](folder / "a.tif", pixels), **options)


def blurred(pixels, radius):
    pixels = pixels.copy()
    pixels[DEPOSIT] = cv2.GaussianBlur(pixels[DEPOSIT], (0, 0), radius)
    return pixels


def test_the_sound_slides_get_sure_verdicts(data, tmp_path):
    found = [analysed(tmp_path, on_glass(node(data, with_deposit=it)), "pyramid") for it in (False, True)]
    assert [(each.prediction, each.uncertain) for each in found] == [("normal", False), ("tumour", False)]


@pytest.mark.parametrize("pen", PENS)
def test_tissue_under_ink_was_not_seen(data, tmp_path, pen):
    assert "ink" in analysed(tmp_path, on_glass(inked(node(data), PENS[pen]))).scope.problems


def test_ink_that_runs_from_the_glass_onto_a_node_hides_tissue(data, tmp_path):
    pixels = inked(on_glass(node(data, with_deposit=False)), PENS["black"], np.s_[TILE : 3 * TILE, 4 * TILE : 7 * TILE])
    assert list(analysed(tmp_path, pixels).scope.problems) == ["ink"]


def test_a_failed_check_is_stored_and_named_and_gives_no_negative_node(data, tmp_path):
    analysed(tmp_path, on_glass(inked(node(data), PENS["black"])), out=tmp_path)
    result, stored = read_json(tmp_path / "result.json"), load_snapshot(tmp_path / "analysis.npz")
    assert (result["out_of_scope"], result["uncertain"], result["nodes"]) == (["ink"], True, 0)
    assert wording.headline(stored) == "Uncertain: not all tissue was seen (tissue under ink)"
    assert areas_mm2(stored)["ink"] == pytest.approx((2 * TILE * MPP / 1000) ** 2, rel=0.25)
    assert SlideReading.of("a", stored, Review()).status == "out_of_scope"


def test_ink_on_the_glass_and_a_thin_inked_margin_leave_a_negative_sure(data, tmp_path):
    pixels = on_glass(node(data, with_deposit=False), left=6 * TILE)
    pixels = inked(pixels, PENS["black"], np.s_[:, TILE : 4 * TILE])
    analysis = analysed(tmp_path, inked(pixels, PENS["green"], np.s_[8 * TILE : 8 * TILE + 40, 6 * TILE : 12 * TILE]))
    assert (analysis.prediction, analysis.uncertain, analysis.warnings) == ("normal", False, [])


@pytest.mark.parametrize("storage", ["shifted levels", "stale levels"])
def test_coarse_levels_that_differ_from_the_analysed_one_are_named(data, tmp_path, storage):
    assert "pyramid" in analysed(tmp_path, on_glass(node(data)), storage).scope.problems


def test_the_checks_travel_with_a_feature_file(data, tmp_path):
    slide = write_tiff(tmp_path / "a.tif", on_glass(inked(node(data), PENS["black"])), MPP)
    napari_mvh.embed(slide, tmp_path / "features", model="lymph-node", workers=0)
    analysis = napari_mvh.analyse(tmp_path / "features/a.h5")
    assert (list(analysis.scope.problems), analysis.uncertain) == (["ink"], True)


def test_a_featureless_patch_of_tissue_was_not_seen(data, tmp_path):
    pixels = node(data)
    pixels[DEPOSIT] = pixels[DEPOSIT].mean((0, 1))
    assert "left_out" in analysed(tmp_path, on_glass(pixels)).scope.problems


def test_a_blurred_deposit_was_not_seen(data, tmp_path):
    assert "blurred" in analysed(tmp_path, on_glass(blurred(node(data), 6))).scope.problems


def test_tissue_that_a_wrong_pixel_size_shrinks_to_a_few_tiles_is_no_sure_negative(data, tmp_path):
    analysis = napari_mvh.analyse(write_tiff(tmp_path / "a.tif", on_glass(node(data)), 0.17))
    assert list(analysis.scope.problems) == ["too_small"]


def test_red_glass_gets_no_verdict(data, tmp_path):
    with pytest.raises(SlideError, match="colours are stored wrongly"):
        analysed(tmp_path, on_glass(node(data)), "YCbCr samples")


@pytest.mark.parametrize("share", [0.25, 0.15, 0.08])
def test_a_faded_stain_is_named(data, tmp_path, share):
    assert "faded" in analysed(tmp_path, on_glass(faded(node(data)[TILE:, TILE:], share))).scope.problems


@pytest.mark.parametrize(("share", "storage", "cause"), [(0.25, "tiff", "faded"), (1, "pixels too small", "scale")])
def test_a_detector_with_no_record_of_its_training_slides_is_checked_too(
    data, tmp_path, monkeypatch, share, storage, cause
):
    monkeypatch.setattr(Model, "familiarity", property(lambda _: None, lambda *_: None), raising=False)
    assert cause in analysed(tmp_path, on_glass(faded(node(data), share)), storage).scope.problems


SHARES = st.floats(0.03, 1)
SPOILINGS = st.one_of(
    st.just((faded, 1)),
    st.tuples(st.just(faded), SHARES | st.tuples(SHARES, SHARES, SHARES)),
    st.tuples(st.just(inked), st.sampled_from(list(PENS.values())) | st.tuples(SHARES, SHARES, SHARES)),
)
OFFSETS = st.integers(0, 3 * TILE) | st.sampled_from([0, TILE, 9 * TILE])


@settings(SEEDED, max_examples=int(os.environ.get("NAPARI_MVH_SEQUENCES", 30)))
@given(storage=st.sampled_from(list(STORAGES)), spoiling=SPOILINGS, left=OFFSETS, top=OFFSETS)
def test_a_metastasis_never_gets_a_sure_negative(data, tmp_path_factory, storage, spoiling, left, top):
    spoil, degree = spoiling
    pixels = on_glass(spoil(node(data), degree), left, top)
    try:
        analysis = analysed(tmp_path_factory.mktemp("stored"), pixels, storage)
    except SlideError as refusal:
        if "colours" not in str(refusal):
            raise
    else:
        assert analysis.prediction != "normal" or analysis.uncertain
