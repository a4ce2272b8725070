import napari_mvh
from napari_mvh.encoders.adapters.adapter_file import known_adapters, read_adapter_file
from napari_mvh.models.card import read_card
from napari_mvh.slides.phantom import draw_phantom, write_pyramid
from tests.encoders.tiny import tiny_encoder
from tests.gui.clicks import click, wait_for
from tests.helpers import write_table
from tests.training.shortcuts import add_settings, in_a_thread, no_charts, no_export  # noqa: F401


def test_from_slides_to_an_adapter_that_the_train_panel_uses(qtbot, viewer, tmp_path):
    rows = [["slide", "label", "split"]]
    for index in range(10):
        nests = [(190, 190, 110)] * (index % 2)
        write_pyramid(tmp_path / "slides" / f"s{index}.tif", draw_phantom(index, 384, 384, nests, fill=True).pixels)
        rows.append([f"s{index}", ["normal", "tumour"][index % 2], "train" if index < 8 else "test"])
    table = write_table(tmp_path / "table.csv", rows)
    _, adapter = viewer.window.add_plugin_dock_widget("napari-mvh", "Adapt an encoder")
    click(qtbot, adapter.adapt_button)
    assert adapter.job.error.text() == "Choose a folder of slides or of tiles."

    adapter.slides.value, adapter.table.value = tmp_path / "slides", table
    adapter.encoder.choice.setCurrentText(str(tiny_encoder("dinov2", tmp_path)))
    adapter.encoder.stain.setCurrentText("normalise (Reinhard)")
    tiling, schedule = adapter.encoder.tiling.fields, adapter.schedule.fields
    tiling.tile_px.value, tiling.tile_mpp.value = 32, 1.0
    schedule.epochs.value, schedule.batch_size.value, schedule.tiles_per_slide.value = 5, 4, 4
    add_settings(adapter.schedule, prototypes=64, local_crops=0)
    with in_a_thread(adapter.job):
        click(qtbot, adapter.adapt_button)
    qtbot.waitUntil(lambda: bool(adapter.curves.axes.lines), timeout=240_000)
    click(qtbot, adapter.job.cancel_button)
    qtbot.waitUntil(lambda: any(tmp_path.parent.glob("user*/home/adapters/*/checkpoint*")), timeout=60_000)
    assert not known_adapters()
    click(qtbot, adapter.adapt_button)
    wait_for(qtbot, adapter.job)
    assert adapter.job.error.text() == ""
    assert "8 of 10 slides are for training" in adapter.notes.text()
    assert "Resuming after step" in adapter.notes.text()
    assert len(adapter.curves.axes.lines[0].get_ydata()) == read_adapter_file(known_adapters()[0])[0].steps == 40

    _, trainer = viewer.window.add_plugin_dock_widget("napari-mvh", "Train a model")
    choice = trainer.encoder.choice
    qtbot.waitUntil(lambda: choice.findText("my-lab.adapter") >= 0)
    choice.setCurrentText("my-lab.adapter")
    assert "adapted by dino on 32 tiles" in choice.facts.text()
    trainer.cohort.slides.value, trainer.cohort.table.value = tmp_path / "slides", table
    trainer.cohort.out.value, trainer.schedule.fields.epochs.value = tmp_path / "out", 1
    add_settings(trainer.schedule, tile_steps=10, batch_size=1)
    trainer.cohort.split.setCurrentText("as the column split says")
    napari_mvh.embed(
        tmp_path / "slides", tmp_path / "out/features", encoder=known_adapters()[0], runtime="torch", workers=0
    )
    with in_a_thread(trainer.job):
        click(qtbot, trainer.train_button)
    wait_for(qtbot, trainer.job)
    feature_spec = read_card(tmp_path / "out/model.mvh").feature_spec
    assert (feature_spec.tile_px, feature_spec.stain, bool(feature_spec.adapter)) == (32, "reinhard", True)
