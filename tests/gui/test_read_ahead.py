import numpy as np
import psutil
import pytest
import tifffile

from napari_mvh.gui.layers.read_ahead import ReadAhead, _reader
from napari_mvh.slides.chunks import Chunks
from tests.gui.clicks import click, open_panel, settle, world
from tests.helpers import write_tiff


def finish_reading():
    _reader.submit(int).result()


def decodes_of(monkeypatch):
    decoded, decode = [], Chunks._decode
    monkeypatch.setattr(Chunks, "_decode", lambda self, *chunk: decoded.append(chunk) or decode(self, *chunk))
    return decoded


def test_a_pan_has_its_true_pixels_before_the_draw_and_decodes_nothing(viewer, qtbot, tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(100, 256, (1024, 6144, 3), np.uint8)
    write_tiff(tmp_path / "wide.tif", pixels)
    (layer,) = viewer.open(tmp_path / "wide.tif", plugin="napari-mvh")
    qtbot.waitUntil(lambda: viewer.canvas.overlays.scale_bar.visible)
    camera = viewer.scene.camera
    layer.metadata["napari_mvh_slide"].forget_chunks()
    camera.zoom, camera.center = 1 / layer.scale[1], world(2000, 500)
    qtbot.waitUntil(lambda: layer.data_level == 0)
    qtbot.wait(100)
    finish_reading()
    monkeypatch.setattr(ReadAhead, "_request", lambda *_: None)
    decoded = decodes_of(monkeypatch)
    monkeypatch.setattr("napari_mvh.gui.layers.read_ahead._LEAD_PX", 256)
    camera.center = world(2400, 500)
    (top, left), (bottom, right) = shown = layer.corner_pixels.copy()
    assert left <= 2400 - viewer.canvas.size[1] / 2 < 2400 + viewer.canvas.size[1] / 2 <= right
    stored = tifffile.imread(tmp_path / "wide.tif")[top : bottom + 1, left : right + 1]
    np.testing.assert_array_equal(layer._slice.image.raw, stored)
    qtbot.wait(200)
    assert (decoded, layer.corner_pixels.tolist()) == ([], shown.tolist())


def test_a_steady_pan_never_waits_for_a_decode(viewer, qtbot, tmp_path, monkeypatch):
    write_tiff(tmp_path / "long.tif", np.random.default_rng(0).integers(100, 256, (1024, 12288, 3), np.uint8))
    (layer,) = viewer.open(tmp_path / "long.tif", plugin="napari-mvh")
    qtbot.waitUntil(lambda: viewer.canvas.overlays.scale_bar.visible)
    layer.metadata["napari_mvh_slide"].forget_chunks()
    camera = viewer.scene.camera
    camera.zoom, camera.center = 1 / layer.scale[1], world(1000, 500)
    qtbot.waitUntil(lambda: layer.data_level == 0)
    decoded, waited_at = decodes_of(monkeypatch), []
    for x in range(1400, 12000, 400):
        decoded.clear()
        camera.center = world(x, 500)
        waited_at += [x] * bool(decoded)
        qtbot.wait(100)
        finish_reading()
    assert waited_at in ([], [1400])


def test_the_next_finding_is_decoded_before_the_user_goes_there(reviewing, viewer, qtbot, monkeypatch):
    ahead = ReadAhead.of(viewer, reviewing.slides.layer)
    monkeypatch.setattr("napari_mvh.gui.layers.read_ahead._MARGIN_VIEWS", -0.49)
    finish_reading()
    reviewing.current.slide.forget_chunks()
    reviewing.findings.step(1)
    qtbot.wait(200)
    finish_reading()
    decoded = decodes_of(monkeypatch)
    reviewing.findings.fly_to(reviewing.current.rois[1])
    ahead._requests.clear()
    qtbot.wait(200)
    left, top = np.array(reviewing.current.rois[1].outline.centroid.coords[0]) // 256
    assert reviewing.slides.layer.data_level == 0
    assert not [chunk for chunk in decoded if (chunk[0].index, *chunk[1:]) == (0, left, top)]


@pytest.mark.cold_start
def test_the_models_process_starts_ahead_of_the_click_and_does_the_work(
    viewer, qtbot, corner_slide, encoders_at_hand, monkeypatch
):
    monkeypatch.setattr("napari_mvh.gui.analyse.controller.PRELOAD_AFTER_MS", 0)
    others, panel = set(psutil.Process().children()), open_panel(viewer)
    panel.slides.open(corner_slide[0])
    qtbot.waitUntil(lambda: bool(set(psutil.Process().children()) - others))
    preloaded = set(psutil.Process().children()) - others
    assert not panel.job.busy
    click(qtbot, panel.analyse_button)
    settle(qtbot, panel)
    assert (panel.analysis.prediction, set(psutil.Process().children()) - others) == ("tumour", preloaded)
