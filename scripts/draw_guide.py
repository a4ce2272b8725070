"""Take the pictures in docs/ from the real window, on synthetic slides. Needs a display."""

import os
import shutil
import tempfile
from pathlib import Path

from qtpy.QtCore import QEventLoop, QTimer

from napari_mvh.gui.launch import reading_window
from napari_mvh.models.catalogue import find_model
from napari_mvh.models.model import Model
from napari_mvh.models.size_rules import AXILLA
from napari_mvh.slides.phantom import draw_phantom, write_pyramid

ROOT = Path(__file__).parents[1]
PICTURES = ROOT / "docs/pictures"
MODEL = "phantom-nodes"
SLIDES = {"S26-101_A2": 0, "S26-101_B1": 2, "S26-102_A1": 0, "S26-103_A1": 1}


def write_slides(folder: Path) -> None:
    shutil.copytree(ROOT / "sample_data", folder, ignore=shutil.ignore_patterns("*.geojson", "*.md"))
    (folder / "synthetic-phantom.tif").rename(folder / "S26-101_A1.tif")
    for seed, (name, nests) in enumerate(SLIDES.items(), 2):
        write_pyramid(folder / f"{name}.tif", draw_phantom(seed, 2048, 1536, nests).pixels)
    (folder / "S26-102_A2.tif").write_bytes((folder / "S26-101_A1.tif").read_bytes()[:9000])


def staging_model(folder: Path) -> None:
    """The phantom model with the axilla's size rules, since no real slide may be shown here."""
    model = Model.load(find_model("phantom"))
    model.describe(name=MODEL, size_rules=AXILLA)
    model.save(folder / "models" / f"{MODEL}.mvh")


def take_pictures(folder: Path) -> None:
    viewer, panel = reading_window(None)
    viewer.window.resize(1366, 768)
    listing, findings = panel.listing, panel.findings

    def wait(milliseconds: int = 1500, until=lambda: not (panel.job.busy or listing.job.busy)) -> None:
        while True:
            ready, loop = until(), QEventLoop()
            QTimer.singleShot(milliseconds if ready else 50, loop.quit)
            loop.exec()
            if ready and until():
                return

    def take(name: str, tab: str, widget=None) -> None:
        panel.tabs.setCurrentIndex([panel.tabs.tabText(i) for i in range(panel.tabs.count())].index(tab))
        wait(700, lambda: True)
        (widget or panel.window()).grab().save(str(PICTURES / f"{name}.jpg"), quality=80)

    wait()
    panel.models.names.setCurrentText(MODEL)
    panel.open(folder)
    wait()
    listing.grouping.rules.setCurrentText("name pattern")
    listing.grouping.pattern.returnPressed.emit()
    panel.worklist.choose("S26-101_A1")
    wait()
    findings.step(1)
    for _ in panel.current.rois:
        wait()
        findings.set_state("accepted")
    findings.conclusion.finish()
    viewer.reset_view()
    wait()
    take("findings", "Findings")
    take("worklist", "List")
    panel.gallery.present()
    wait(3000)
    take("gallery", "Findings", panel.gallery)
    panel.gallery.hide()
    panel.maps.choose("Experts")
    wait()
    take("experts", "Maps")
    panel.current.wait_until_saved()


def main() -> None:
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        os.environ["NAPARI_MVH_HOME"] = f"{work}/home"
        os.environ["NAPARI_MVH_CACHE"] = f"{work}/cache"
        staging_model(Path(work) / "home")
        write_slides(Path(work) / "slides")
        take_pictures(Path(work) / "slides")


if __name__ == "__main__":
    main()
