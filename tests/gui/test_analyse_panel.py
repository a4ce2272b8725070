import shutil
import threading

import numpy as np
import pytest
import shapely
from qtpy.QtCore import QPoint, Qt, QThreadPool
from qtpy.QtWidgets import QMessageBox
from shapely.geometry import shape

from napari_mvh.encoders.encoder import Encoder
from napari_mvh.slides.discovery import find_slides
from tests.gui.clicks import click, open_and_analyse, wait_for
from tests.helpers import CORNER_NEST, overlap, read_json, read_rows, run_cli, write_tiff

MPP = 0.5


def world(x, y):
    """Where napari puts the centre of the slide's pixel (x, y)."""
    return y * MPP, x * MPP


def exported(path):
    return [(shape(f["geometry"]), f["properties"]) for f in read_json(path)["features"]]


@pytest.fixture
def analysed(qtbot, panel, choose, corner_slide):
    open_and_analyse(qtbot, panel, choose, corner_slide[0])
    return panel


@pytest.fixture
def held(monkeypatch):
    """Holds the encoder in its third batch until released, and counts batches."""
    state = type("Held", (), {"reached": threading.Event(), "release": threading.Event(), "batches": 0})
    submit = Encoder.submit

    def slow(self, tiles):
        state.batches += 1
        if state.batches == 3:
            state.reached.set()
            state.release.wait(60)
        return submit(self, tiles)

    monkeypatch.setattr(Encoder, "submit", slow)
    yield state
    state.release.set()


def start_and_hold(qtbot, panel, held, path):
    panel.slides.open(path)
    click(qtbot, panel.analyse_button)
    qtbot.waitUntil(held.reached.is_set, timeout=120_000)


def let_finish(qtbot, held):
    held.release.set()
    qtbot.waitUntil(lambda: QThreadPool.globalInstance().activeThreadCount() == 0, timeout=60_000)
    qtbot.wait(50)


def test_the_main_job(qtbot, viewer, analysed, choose, corner_slide, tmp_path):
    path, nest = corner_slide
    assert [layer.name for layer in viewer.layers] == [path.name, "Heatmap: tumour", "ROIs"]
    assert viewer.canvas.overlays.scale_bar.visible
    assert {str(unit) for layer in viewer.layers for unit in layer.units} == {"micrometer"}
    assert analysed.verdict.headline.text() == "Prediction: tumour"
    assert "Research use only" in analysed.verdict.facts.text()
    assert viewer.layers["Heatmap: tumour"].get_value(world(*CORNER_NEST[:2]), world=True) > 0.9
    assert viewer.layers["Heatmap: tumour"].get_value(world(*CORNER_NEST[1::-1]), world=True) in (None, 0)
    assert analysed.findings.table.item(0, 0).text() == "tumour"
    choose(tmp_path / "mine")
    click(qtbot, analysed.findings.export_button)
    ((outline, properties),) = exported(tmp_path / "mine.geojson")
    assert overlap(outline, nest) > 0.7
    assert outline.equals(analysed.analysis.rois()[0].outline)
    assert (properties["classification"]["name"], properties["metadata"]["source"]) == ("tumour", "model")


def test_every_map_lies_exactly_on_its_tiles(qtbot, viewer, analysed):
    for name in ("Tissue", "Experts", "Grad-CAM"):
        click(qtbot, analysed.maps.switches[name])
    wait_for(qtbot, analysed.job)
    analysis = analysed.analysis
    maps = {
        "Heatmap: tumour": analysis.scores("tumour"),
        "Grad-CAM: tumour": analysis.grad_cam,
        "Experts": analysis.output.experts[-1] + 1,
    }
    for name, values in maps.items():
        for inset in (0, 63):
            shown = [
                viewer.layers[name].get_value(world(x + inset, y + inset), world=True)
                for x, y in analysis.layout.coords
            ]
            np.testing.assert_allclose(shown, values, atol=1e-6)
    assert viewer.layers["Tissue"].get_value(world(700, 500), world=True) == 1
    assert f"0:&nbsp;{(analysis.output.experts[-1] == 0).mean():.0%}" in analysed.maps.expert_legend.text()
    qtbot.keyClicks(analysed.maps.block_choice, "Block 1")
    x, y = analysis.layout.coords.T // 64
    assert np.array_equal(viewer.layers["Experts"].data[y, x], analysis.output.experts[0] + 1)
    click(qtbot, analysed.maps.switches["Experts"])
    assert "Experts" not in viewer.layers


def test_rois_follow_the_threshold_but_a_persons_edits_stay(qtbot, viewer, analysed, tmp_path):
    layer, slider = viewer.layers["ROIs"], analysed.findings.slider
    area = layer.features["area_um2"].sum()
    slider.setValue(1)
    qtbot.waitUntil(lambda: layer.features["area_um2"].sum() > area)
    layer.add_rectangles([[(100, 200), (300, 600)]])
    layer.selected_data = set(range(layer.nshapes - 1))
    layer.remove_selected()
    slider.setValue(60)
    qtbot.wait(300)
    viewer.layers.selection.active = layer
    viewer.layers.save(str(tmp_path / "saved.geojson"), selected=True)
    ((outline, properties),) = exported(tmp_path / "saved.geojson")
    assert outline.equals(shapely.box(200, 100, 600, 300))
    assert (properties["metadata"]["source"], properties["measurements"]["Area µm^2"]) == ("person", 20_000)
    assert analysed.findings.table.item(0, 2).text() == "0.020"


def test_a_reshaped_roi_survives_a_new_analysis_and_is_not_dropped_unasked(
    qtbot, viewer, analysed, clear_slide, monkeypatch
):
    layer = viewer.layers["ROIs"]
    moved = layer.data[0] - 10
    layer.data = [moved]
    click(qtbot, analysed.analyse_button)
    wait_for(qtbot, analysed.job)
    assert layer.features["source"].tolist() == ["person"]
    assert np.array_equal(layer.data[0], moved)
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.No)
    analysed.slides.open(clear_slide)
    assert analysed.analysis is not None
    del viewer.layers[0]
    qtbot.waitUntil(lambda: analysed.analysis is None)
    assert [each.name.endswith("(not exported)") for each in viewer.layers] == [True]


def test_rois_drawn_and_moved_with_the_mouse_are_measured(qtbot, viewer, analysed):
    layer, canvas = viewer.layers["ROIs"], viewer.window._qt_viewer.canvas.native
    viewer.reset_view()

    def drag(*slide_points):
        camera, size = viewer.scene.camera, np.array(viewer.canvas.size)
        rows_columns = (
            np.array([world(*point) for point in slide_points]) - camera.center[-2:]
        ) * camera.zoom + size / 2
        first, *rest = (QPoint(round(column), round(row)) for row, column in rows_columns)
        qtbot.mousePress(canvas, Qt.MouseButton.LeftButton, pos=first)
        for point in rest:
            qtbot.wait(30)
            qtbot.mouseMove(canvas, point)
        qtbot.wait(30)
        qtbot.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=rest[-1])

    layer.mode = "add_rectangle"
    drag((200, 200), (400, 300), (600, 400))
    assert layer.features["source"].tolist() == ["model", "person"]
    assert layer.features["area_um2"][1] == pytest.approx(400 * 200 * MPP**2, rel=0.05)
    layer.mode = "select"
    drag(CORNER_NEST[:2], (1300, 850), (900, 800), (700, 800))
    assert layer.features["source"].tolist() == ["person", "person"]
    assert layer.features["score"][0] < 0.5


def test_a_layer_that_the_user_made_is_exported_in_slide_pixels(viewer, panel, corner_slide, tmp_path):
    panel.slides.open(corner_slide[0])
    layer = viewer.add_shapes([[(50, 100), (150, 300)]], shape_type="rectangle", units=("um", "um"))
    layer.add_ellipses([[(100, 100), (20, 40)]])
    layer.save(str(tmp_path / "drawn.geojson"))
    (box, _), (ellipse, _) = exported(tmp_path / "drawn.geojson")
    assert box.bounds == (200.5, 100.5, 600.5, 300.5)
    assert ellipse.area == pytest.approx(np.pi * 40 * 80, rel=0.001)


def test_rois_with_holes_are_drawn_and_exported_whole(viewer, analysed, tmp_path):
    analysis = analysed.analysis
    analysis.output.tile_scores[:, 1] = np.random.default_rng(0).random(analysis.tiles_analysed) < 0.72
    analysed.findings.present(analysis, analysed.slides.frame)
    analysed.findings.rois.export(tmp_path / "a.geojson")
    outlines = [outline for outline, _ in exported(tmp_path / "a.geojson")]
    assert max(len(outline.interiors) for outline in outlines) > 5
    assert all(a.equals(b.outline) for a, b in zip(outlines, analysis.rois(), strict=True))


def test_cancel_frees_the_panel_at_once_and_the_next_run_resumes(qtbot, panel, held, corner_slide):
    start_and_hold(qtbot, panel, held, corner_slide[0])
    assert not panel.analyse_button.isEnabled()
    qtbot.waitUntil(lambda: "on the" in panel.job.status.text())
    click(qtbot, panel.job.cancel_button)
    assert panel.analyse_button.isEnabled()
    let_finish(qtbot, held)
    assert held.batches == 3
    assert "Cancelled" in panel.job.status.text()
    assert panel.analysis is None or panel.verdict.headline.text().startswith("Provisional")
    click(qtbot, panel.analyse_button)
    wait_for(qtbot, panel.job)
    assert panel.analysis.prediction == "tumour"


def test_closing_the_slide_during_a_run_leaves_nothing_behind(qtbot, viewer, panel, held, corner_slide):
    start_and_hold(qtbot, panel, held, corner_slide[0])
    del viewer.layers[0]
    qtbot.waitUntil(lambda: not panel.job.busy)
    let_finish(qtbot, held)
    assert (len(viewer.layers), panel.analysis, held.batches) == (0, None, 3)


def test_closing_napari_during_a_run_stops_the_work(qtbot, viewer, panel, held, corner_slide):
    start_and_hold(qtbot, panel, held, corner_slide[0])
    viewer.close()
    qtbot.wait(100)
    let_finish(qtbot, held)
    assert held.batches == 3


def test_failures_are_shown_and_the_panel_stays_usable(
    qtbot, viewer, panel, choose, corner_slide, tmp_path, monkeypatch
):
    def fail(*_):
        raise RuntimeError("out of memory")

    with monkeypatch.context() as patch:
        patch.setattr(Encoder, "submit", fail)
        open_and_analyse(qtbot, panel, choose, corner_slide[0])
    assert "out of memory" in panel.job.error.text()
    (tmp_path / "<b>cut.svs").write_bytes(corner_slide[0].read_bytes()[:9000])
    choose(tmp_path / "<b>cut.svs")
    click(qtbot, panel.slides.open_button)
    assert "<b>cut.svs: is truncated" in panel.slides.error.text()
    assert len(viewer.layers) == 1
    open_and_analyse(qtbot, panel, choose, write_tiff(tmp_path / "blank.tif", np.full((600, 600, 3), 240, np.uint8)))
    assert (panel.verdict.headline.text(), panel.job.error.text()) == ("No tissue found", "")


def test_a_first_download_is_asked_for(qtbot, panel, choose, clear_slide, encoders_at_hand, tmp_path, monkeypatch):
    folder = shutil.copytree(encoders_at_hand["timm/resnet18.a1_in1k"], tmp_path / "encoder")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    open_and_analyse(qtbot, panel, choose, clear_slide)
    assert "(47 MB)" in panel.prompt.question.text()
    click(qtbot, panel.prompt.decline_button)
    assert (panel.analysis, (tmp_path / "hub").exists()) == (None, False)
    click(qtbot, panel.analyse_button)
    choose(folder)
    click(qtbot, panel.prompt.folder_button)
    wait_for(qtbot, panel.job)
    assert (panel.analysis.prediction, (tmp_path / "hub").exists()) == ("normal", False)


def test_real_slides_give_the_command_lines_result(qtbot, panel, choose, data, tmp_path, monkeypatch):
    panel.models.names.setCurrentText("lymph-node")
    slides = [path for path in find_slides(data / "slides") if "fluorescence" not in path.name]
    assert len(slides) == 4
    for path in slides:
        monkeypatch.setenv("NAPARI_MVH_CACHE", str(tmp_path / "panel"))
        open_and_analyse(qtbot, panel, choose, next(path.iterdir()) if path.is_dir() else path)
        asks = path.name in ("boxes-72dpi.tiff", "tcga-jpeg2000-no-mpp.svs")
        assert panel.slides.question.isVisible() == asks == (panel.analysis is None)
        if asks:
            assert run_cli("analyse", path, "--out", tmp_path) == 1
            panel.slides.mpp_box.setValue(0.5)
            click(qtbot, panel.analyse_button)
            wait_for(qtbot, panel.job)
        monkeypatch.setenv("NAPARI_MVH_CACHE", str(tmp_path / "command"))
        assert run_cli("analyse", path, "--out", tmp_path, *["--mpp", 0.5] * asks) == 0
        result, tiles = read_json(tmp_path / path.stem / "result.json"), read_rows(tmp_path / path.stem / "tiles.csv")
        assert (panel.analysis.status, panel.analysis.prediction) == (result["status"], result["prediction"])
        assert panel.analysis.probabilities == pytest.approx(result["probabilities"], abs=1e-4)
        assert panel.analysis.layout.coords.tolist() == [[int(tile["x"]), int(tile["y"])] for tile in tiles]
        assert "demonstration model" in panel.models.about.text()
