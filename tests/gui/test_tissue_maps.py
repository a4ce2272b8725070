"""Maps of several classes in the window."""

import pytest
import shapely

from napari_mvh.regions.formats.geojson import write_geojson
from napari_mvh.regions.roi import Roi
from napari_mvh.slides.phantom import draw_phantom, write_pyramid
from tests.gui.clicks import click, draw_box, open_and_analyse, settle, wait_for, world
from tests.helpers import NESTS
from tests.training.shortcuts import no_export  # noqa: F401


def class_at(viewer, panel, point):
    label = viewer.layers["Tissue classes"].get_value(world(*point), world=True)
    return label and panel.analysis.card.classes[label - 1]


def test_examples_with_no_background_teach_a_map_that_follows_the_review(qtbot, viewer, panel, nests_slide):
    panel.slides.open(nests_slide[0])
    for name, box in {"tumour": (290, 240, 510, 460), "stroma": (60, 640, 700, 1220)}.items():
        panel.teach.class_box.setCurrentText(name)
        click(qtbot, panel.teach.draw_button)
        draw_box(qtbot, viewer, *box)
    click(qtbot, panel.teach.learn_button)
    settle(qtbot, panel)
    assert "tissue map: more stroma than" in panel.verdict.headline.text().lower()
    assert [class_at(viewer, panel, point) for point in (NESTS[1][:2], (1600, 1100))] == ["tumour", "stroma"]
    assert not any(layer.name.startswith("Heatmap") for layer in viewer.layers)
    true_share = shapely.union_all(nests_slide[1]).area / (1792 * 1280)
    qtbot.waitUntil(lambda: "Tumour-stroma ratio" in panel.findings.totals.text())
    shown = int(panel.findings.totals.text().partition("ratio: ")[2].partition("%")[0])
    assert shown / 100 == pytest.approx(true_share, abs=0.03)
    assert "tumour" in panel.legend.text()

    nest = shapely.Point(NESTS[1][:2])
    panel.current.select(next(roi for roi in panel.current.rois if roi.outline.contains(nest)))
    click(qtbot, panel.findings.reject_button)
    settle(qtbot, panel)
    assert class_at(viewer, panel, NESTS[1][:2]) == 0

    click(qtbot, panel.analyse_button)
    settle(qtbot, panel)
    assert "Tissue classes" not in viewer.layers
    assert viewer.layers["Heatmap: tumour"].interpolation2d == "linear"


def test_outlines_without_a_table_train_a_map(qtbot, viewer, panel, choose, nests_slide, tmp_path):
    for index in range(3):
        phantom = draw_phantom(index, 640, 512, [(250, 250, 150)], fill=True)
        write_pyramid(tmp_path / f"slides/{index}.tif", phantom.pixels)
        rois = [Roi(shapely.box(0, 0, 640, 512), "rest"), Roi(phantom.nests[0], "nest")]
        write_geojson(tmp_path / f"outlines/{index}.geojson", rois)
    _, trainer = viewer.window.add_plugin_dock_widget("napari-mvh", "Train a model")
    form = trainer.cohort
    form.slides.value, form.annotations.value, form.out.value = (tmp_path / n for n in ("slides", "outlines", "out"))
    trainer.encoder.choice.setCurrentText("timm/resnet18.a1_in1k")
    trainer.encoder.tiling.fields.tile_px.value = 64
    click(qtbot, trainer.train_button)
    wait_for(qtbot, trainer.job)
    assert "of 3 held-out slides" in trainer.outcome.text()
    panel.parent().raise_()
    open_and_analyse(qtbot, panel, choose, nests_slide[0])
    assert [class_at(viewer, panel, point) for point in (NESTS[0][:2], (1600, 1100))] == ["nest", "rest"]
