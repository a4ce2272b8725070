import pytest
from qtpy.QtCore import QThreadPool

import napari_mvh
from napari_mvh.slides.phantom import draw_phantom, write_pyramid
from tests.gui.clicks import click, open_and_analyse, wait_for
from tests.helpers import write_table
from tests.training.shortcuts import add_settings, in_a_thread, no_charts, no_export  # noqa: F401

ENCODER = "timm/resnet18.a1_in1k"


@pytest.fixture
def trainer(viewer, panel, tmp_path):
    rows = [["Scan", "Finding", "Age"]]
    for index in range(8):
        nests = [(200 + 20 * index, 250, 130)] * (index % 2)
        write_pyramid(tmp_path / "slides" / f"{index:03}.tif", draw_phantom(index, 512, 512, nests, fill=True).pixels)
        rows.append([f"{index:03}", ["Benign", "Nest"][index % 2], 50 + index])
    _, made = viewer.window.add_plugin_dock_widget("napari-mvh", "Train a model")
    form = made.cohort
    form.slides.value, form.out.value = tmp_path / "slides", tmp_path / "out"
    form.table.value = write_table(tmp_path / "table.csv", rows)
    made.encoder.choice.setCurrentText(ENCODER)
    made.encoder.tiling.fields.tile_px.value, made.schedule.fields.epochs.value = 64, 3
    form.folds.setValue(2)
    add_settings(made.schedule, tile_steps=100, batch_size=2, width=16)
    return made


def test_survival_and_a_measurement_train_in_one_run_and_a_model_at_chance_is_not_chosen(
    qtbot, trainer, panel, choose, corner_slide, tmp_path
):
    rows = [["slide", "days", "dead", "R&D"]]
    for index in range(14):
        nests = [(256, 256, 60 + 14 * index)]
        write_pyramid(tmp_path / "slides" / f"{index:03}.tif", draw_phantom(index, 512, 512, nests, fill=True).pixels)
        rows.append([f"{index:03}", 2000 - 130 * index, "yes" if index else "no", 0.5 + index * 5 % 14])
    trainer.schedule.fields.epochs.value = 1
    form, target = trainer.cohort, trainer.cohort.target
    form.table.value = write_table(tmp_path / "outcomes.csv", rows)
    assert not target.event_column.isVisible()
    for box, text in ((target.kind, "a survival time"), (target.column, "days"), (target.event_column, "dead")):
        box.setCurrentText(text)
        box.activated.emit(box.currentIndex())
    target.others.entries.actions()[-1].trigger()
    assert "13 of them with an event.\nR&D: a measurement from 0.5 to 13.5" in form.summary.text()
    assert (target.event_column.isVisible(), target.negative.isVisible()) == (True, False)
    napari_mvh.embed(
        tmp_path / "slides", tmp_path / "out/features", encoder=ENCODER, tile_px=64, runtime="torch", workers=0
    )
    with in_a_thread(trainer.job):
        click(qtbot, trainer.train_button)
    wait_for(qtbot, trainer.job)
    assert "but was not chosen. No better than chance." in trainer.outcome.text()
    assert panel.models.names.currentText() == "my-model-days"

    panel.parent().raise_()
    open_and_analyse(qtbot, panel, choose, corner_slide[0])
    assert "Risk score" in panel.verdict.probabilities.text()
    assert panel.maps.class_choice.currentText() == "high risk"
    assert panel.analysis.rois()[0].outline.intersects(corner_slide[1])


def test_from_slides_and_a_table_to_a_model_in_the_analyse_list(qtbot, trainer, panel, choose, corner_slide, tmp_path):
    form = trainer.cohort
    with in_a_thread(trainer.job):
        click(qtbot, trainer.train_button)
    wait_for(qtbot, trainer.job)
    assert "no column of slide names" in trainer.job.error.text()
    qtbot.keyClicks(form.slide_column, "Scan")
    qtbot.keyClicks(form.target.column, "Finding")
    assert (form.summary.text(), form.target.negative.currentText()) == ("Finding: Benign (4), Nest (4).", "Benign")

    with in_a_thread(trainer.job):
        click(qtbot, trainer.train_button)
    qtbot.waitUntil(lambda: bool(trainer.curves.axes.lines), timeout=240_000)
    click(qtbot, trainer.job.cancel_button)
    qtbot.waitUntil(lambda: QThreadPool.globalInstance().activeThreadCount() == 0, timeout=60_000)
    assert not (tmp_path / "out/model.mvh").exists()
    click(qtbot, trainer.train_button)
    wait_for(qtbot, trainer.job)
    assert "resuming after epoch" in trainer.notes.text()
    assert "held-out slides" in trainer.outcome.text()
    assert (tmp_path / "out/report.html").exists()

    panel.models.names.setCurrentText("my-model")
    panel.parent().raise_()
    open_and_analyse(qtbot, panel, choose, corner_slide[0])
    assert panel.analysis.card.classes == ("Benign", "Nest")
    assert panel.analysis.rois()[0].outline.intersects(corner_slide[1])
