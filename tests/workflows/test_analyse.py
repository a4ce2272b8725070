import os
import shutil

import numpy as np
import pytest
import shapely
from shapely.geometry import shape

import napari_mvh
from napari_mvh.encoders.encoder import Encoder
from napari_mvh.errors import FeatureError
from napari_mvh.models.catalogue import find_model
from napari_mvh.models.model import Model
from napari_mvh.progress import finish
from napari_mvh.results.analysis import Preview
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.slides.phantom import draw_phantom
from napari_mvh.workflows.analysis.analyse import analyse
from napari_mvh.workflows.inputs.gathering import gather
from tests.encoders.remembering import remember_features
from tests.helpers import HERE, overlap, read_json, read_rows, run_cli, write_tiff


@pytest.fixture(autouse=True)
def _remembered(request, monkeypatch):
    if "embedded" not in request.fixturenames:  # Those tests are about what reaches the encoder.
        remember_features(monkeypatch)


@pytest.fixture
def embedded(monkeypatch):
    """The sizes of the batches that reach the encoder."""
    sizes, submit = [], Encoder.submit
    monkeypatch.setattr(Encoder, "submit", lambda self, tiles: sizes.append(len(tiles)) or submit(self, tiles))
    return sizes


def task(slide, **options):
    settings = AnalysisSettings()
    return analyse(slide, Model.load(find_model("phantom")), settings, **options)


def test_a_lesion_in_the_far_corner_comes_back_at_its_true_pixels(corner_slide, tmp_path):
    path, nest = corner_slide
    napari_mvh.analyse(path, "phantom", out=tmp_path, grad_cam=True)
    result, tiles = read_json(tmp_path / "result.json"), read_rows(tmp_path / "tiles.csv")
    (feature,) = read_json(tmp_path / "rois.geojson")["features"]
    found = shape(feature["geometry"])
    assert (result["status"], result["prediction"], result["warnings"]) == ("complete", "tumour", [])
    assert result["tiles"]["total"] == result["tiles"]["analysed"] == len(tiles)
    assert overlap(found, nest) > 0.85
    assert found.centroid.distance(nest.centroid) < 32  # half a tile
    assert feature["properties"]["measurements"]["Area µm^2"] == pytest.approx(found.area / 4)
    hot = [(int(t["x"]), int(t["y"])) for t in tiles if float(t["score_tumour"]) >= result["settings"]["threshold"]]
    assert overlap(shapely.union_all([shapely.box(x, y, x + 64, y + 64) for x, y in hot]), found) > 0.7
    assert tiles[0].keys() >= {"size", "score_normal", "expert", "grad_cam"}


def test_a_clear_slide_has_no_rois(clear_slide):
    analysis = napari_mvh.analyse(clear_slide, "phantom")
    assert (analysis.prediction, analysis.rois(), analysis.warnings) == ("normal", [], [])


def test_a_verdict_and_rois_that_disagree_raise_a_warning(clear_slide, corner_slide):
    assert "yet the ROIs mark" in napari_mvh.analyse(clear_slide, "phantom", threshold=1e-12).warnings[-1]
    assert "yet no region" in napari_mvh.analyse(corner_slide[0], "phantom", threshold=1).warnings[-1]


def test_moving_the_tissue_changes_nothing(tmp_path):
    pixels = draw_phantom(3, 768, 640, [(400, 300, 110)]).pixels
    moved = np.full((640 + 192, 768 + 1280, 3), pixels[0, 0], np.uint8)
    moved[192:, 1280:] = pixels
    here, there = (
        napari_mvh.analyse(write_tiff(tmp_path / f"{n}.tif", p), "phantom") for n, p in enumerate([pixels, moved])
    )
    assert np.array_equal(here.layout.coords + np.array([1280, 192]), there.layout.coords)
    assert there.probabilities == pytest.approx(here.probabilities, abs=1e-4)


def test_a_second_analysis_embeds_nothing_and_a_wider_mask_only_the_new_tiles(clear_slide, embedded):
    strict = napari_mvh.analyse(clear_slide, "phantom", min_tissue_share=0.9)
    assert sum(embedded) == strict.tiles_analysed
    wide = napari_mvh.analyse(clear_slide, "phantom")
    assert sum(embedded) == wide.tiles_analysed > strict.tiles_analysed
    assert napari_mvh.analyse(clear_slide, "phantom").probabilities == wide.probabilities
    assert sum(embedded) == wide.tiles_analysed


def test_the_papers_variance_threshold_is_a_setting_and_its_loss_is_reported(corner_slide):
    analysis = napari_mvh.analyse(corner_slide[0], "phantom", min_std=0.05**0.5)
    assert analysis.tiles_analysed < 0.1 * napari_mvh.analyse(corner_slide[0], "phantom").tiles_analysed
    assert "left out as featureless" in analysis.warnings[0]


def test_an_unusable_cache_costs_only_a_warning(clear_slide, monkeypatch):
    monkeypatch.setenv("NAPARI_MVH_CACHE", os.devnull)
    analysis = napari_mvh.analyse(clear_slide, "phantom")
    assert analysis.prediction == "normal"
    assert "could not be cached" in analysis.warnings[0]


def test_a_run_with_provisional_results_can_stop_resume_and_equals_a_straight_one(
    corner_slide, embedded, tmp_path, monkeypatch
):
    stopped = task(corner_slide[0], provisional=True)
    early = next(event.analysis for event in stopped if isinstance(event, Preview))
    stopped.close()
    resumed = finish(task(corner_slide[0], provisional=True))
    assert (early.status, early.uncertain) == ("partial", True)
    assert early.tiles_analysed < early.tiles_total / 4
    across_borders = sum(embedded) - resumed.tiles_total
    assert 0 < across_borders < 4 * corner_slide[1].length / 64
    monkeypatch.setenv("NAPARI_MVH_CACHE", str(tmp_path))
    straight = finish(task(corner_slide[0]))
    assert np.array_equal(resumed.layout.coords, straight.layout.coords)
    np.testing.assert_allclose(resumed.scores("tumour"), straight.scores("tumour"), atol=1e-4)
    assert resumed.probabilities == pytest.approx(straight.probabilities, abs=1e-4)


def test_a_budget_finds_the_lesion_but_never_clears_a_slide(corner_slide, clear_slide, tmp_path):
    found = napari_mvh.analyse(corner_slide[0], "phantom", budget=0.3)
    assert (found.status, found.prediction, found.uncertain) == ("partial", "tumour", True)
    assert overlap(found.rois()[0].outline, corner_slide[1]) > 0.6
    napari_mvh.analyse(clear_slide, "phantom", budget=0.2, out=tmp_path)
    result = read_json(tmp_path / "result.json")
    assert (result["status"], result["prediction"], result["probabilities"]) == ("partial", None, {})
    assert result["tiles"]["analysed"] == int(0.2 * result["tiles"]["total"])


def test_features_give_the_slides_answer_unless_their_recipe_differs(corner_slide, tmp_path):
    path, _ = corner_slide
    assert run_cli("embed", *HERE, path, "--model", "phantom", "--out", tmp_path) == 0
    from_file = napari_mvh.analyse(tmp_path / f"{path.stem}.h5", "phantom")
    from_slide = napari_mvh.analyse(path, "phantom")
    assert (from_file.probabilities, from_file.warnings) == (from_slide.probabilities, from_slide.warnings)
    assert np.array_equal(from_file.scores("tumour"), from_slide.scores("tumour"))
    napari_mvh.embed(path, tmp_path, encoder="timm/resnet18.a1_in1k", layer=3, tile_px=64, tile_mpp=2, workers=0)
    with pytest.raises(FeatureError, match=r"needs tile_mpp 0\.5, not 2"):
        napari_mvh.analyse(tmp_path / f"{path.stem}.h5", "phantom")


def test_a_batch_accounts_for_every_slide(tmp_path, clear_slide, capsys):
    slides, out = tmp_path / "slides", tmp_path / "out"
    (slides / "ward").mkdir(parents=True)
    shutil.copy(clear_slide, slides / "ward/a.1.tif")
    write_tiff(slides / "blank.tif", np.full((512, 512, 3), 243, np.uint8))
    write_tiff(slides / "=no-size.tif", np.full((512, 512, 3), 243, np.uint8), mpp=None)
    (slides / "cut.svs").write_bytes(clear_slide.read_bytes()[:20_000])
    assert run_cli("analyze", *HERE, slides, "--out", out, "--model", "phantom") == 1
    rows = {row["slide"]: row for row in read_rows(out / "summary.csv")}
    assert {name: (row["status"], row["prediction"]) for name, row in rows.items()} == {
        "'=no-size": ("failed", ""),
        "blank": ("no_tissue", ""),
        "cut": ("failed", ""),
        "ward/a.1": ("complete", "normal"),
    }
    assert "truncated" in rows["cut"]["error"]
    assert read_json(out / "blank/result.json")["prediction"] is None
    assert float(rows["ward/a.1"]["p_normal"]) == read_json(out / "ward/a.1/result.json")["probabilities"]["normal"]
    assert "--mpp" in capsys.readouterr().err


def test_clashing_names_keep_their_suffix_then_their_folder(tmp_path):
    paths = [tmp_path / name for name in ("x/a.svs", "x/A.tif", "x/b.svs", "y/b.svs", "x/c.1.svs", "x/c.2.svs")]
    assert list(gather(paths)) == ["a.svs", "A.tif", "x/b.svs", "y/b.svs", "c.1", "c.2"]
