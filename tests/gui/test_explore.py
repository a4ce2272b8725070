import re

import numpy as np
import shapely
from qtpy.QtWidgets import QInputDialog

import napari_mvh
from napari_mvh.metrics.classification import binary_auc
from napari_mvh.regions.roi import Roi
from napari_mvh.slides.phantom import draw_phantom
from tests.gui.clicks import MPP, click, drag, draw_box, settle, type_into, world
from tests.helpers import CORNER_NEST, NESTS, overlap, write_tiff


def test_the_lesion_alone_carries_the_verdict(qtbot, viewer, analysed, corner_slide):
    analysed.tabs.setCurrentIndex([analysed.tabs.tabText(i) for i in range(analysed.tabs.count())].index("Why?"))
    qtbot.waitUntil(lambda: bool(analysed.why.gallery.tiles))
    assert not analysed.why.disc.drawing.isVisible()
    tiles = analysed.why.gallery.tiles
    assert [caption.split(":")[0] for caption in tiles][:2] == ["Strongest for tumour", "Strongest for normal"]
    click(qtbot, next(iter(tiles.values()))[0])
    assert corner_slide[1].contains(shapely.Point(np.array(viewer.scene.camera.center[:0:-1]) / MPP))
    viewer.reset_view()
    click(qtbot, analysed.findings.tools.buttons["Draw"])
    draw_box(qtbot, viewer, 1150, 650, 1600, 1100)
    click(qtbot, analysed.why.region_button)
    settle(qtbot, analysed)
    alone, without = map(int, re.findall(r"tumour [<>]?(\d+)%", analysed.why.answer.text()))
    assert alone > 50 > without


def test_a_click_finds_similar_tiles_with_no_analysis(qtbot, viewer, panel, nests_slide):
    panel.slides.open(nests_slide[0])
    click(qtbot, panel.teach.similar_button)
    drag(qtbot, viewer, NESTS[0][:2])
    settle(qtbot, panel)
    centres = np.mgrid[32:1792:64, 32:1280:64].reshape(2, -1).T
    likeness = [viewer.layers["Similar tiles"].get_value(world(*centre), world=True) for centre in centres]
    assert binary_auc(shapely.contains_xy(shapely.union_all(nests_slide[1]), centres), np.array(likeness)) > 0.95
    assert panel.analysis is None


def test_drawn_examples_teach_a_model_that_serves_other_slides(
    qtbot, viewer, panel, nests_slide, corner_slide, monkeypatch
):
    panel.slides.open(nests_slide[0])
    click(qtbot, panel.teach.draw_button)
    draw_box(qtbot, viewer, 290, 240, 510, 460)
    click(qtbot, panel.teach.learn_button)
    settle(qtbot, panel)
    assert "only 'tumour'" in panel.job.error.text()
    type_into(qtbot, panel.teach.class_box.lineEdit(), "normal")
    draw_box(qtbot, viewer, 60, 640, 700, 1220)
    click(qtbot, panel.teach.learn_button)
    settle(qtbot, panel)
    assert panel.verdict.headline.text().startswith("Uncertain")
    assert "never validated" in panel.models.about.text()
    proposed = [roi for roi in panel.current.rois if roi.source == "model"]
    assert all(max(overlap(roi.outline, nest) for roi in proposed) > 0.6 for nest in nests_slide[1])

    wrong = min(proposed, key=lambda roi: roi.outline.distance(shapely.Point(NESTS[2][:2])))
    row, before = panel.analysis.layout.row_at(np.array(NESTS[2][:2])), panel.analysis.scores("tumour")
    panel.current.select(wrong)
    click(qtbot, panel.findings.reject_button)
    click(qtbot, panel.teach.learn_button)
    settle(qtbot, panel)
    assert panel.analysis.scores("tumour")[row] < before[row] - 0.1
    click(qtbot, panel.findings.undo_button)
    click(qtbot, panel.teach.learn_button)
    settle(qtbot, panel)

    monkeypatch.setattr(QInputDialog, "getText", lambda *_: ("my nests", True))
    click(qtbot, panel.teach.save_button)
    settle(qtbot, panel)
    assert panel.models.names.currentText() == "my nests"
    elsewhere = napari_mvh.analyse(corner_slide[0], "my nests")
    assert elsewhere.uncertain
    assert any(roi.outline.contains(shapely.Point(CORNER_NEST[:2])) for roi in elsewhere.rois())


def test_finer_tiles_follow_a_layer_thinner_than_the_models_own(qtbot, viewer, panel, tmp_path):
    pixels = draw_phantom(1, 768, 576, [], fill=True).pixels
    pixels[320:384] = draw_phantom(2, 768, 576, [(384, 288, 900)], fill=True).pixels[320:384]
    panel.slides.open(write_tiff(tmp_path / "a.tif", pixels, mpp=15 / 64.01))
    boxes = {"tumour": (0, 320, 384, 384), "normal": (0, 0, 384, 320)}
    panel.current.change([], [Roi(shapely.box(*box), name, state="accepted") for name, box in boxes.items()])
    qtbot.keyClicks(panel.teach.tile_size, "15")
    click(qtbot, panel.teach.learn_button)
    settle(qtbot, panel)
    assert panel.analysis.layout.tile_size == (64, 64)  # and not 137
    assert overlap(panel.analysis.rois()[0].outline, shapely.box(0, 320, 768, 384)) > 0.7
