"""Take the pictures in docs/ from the real window, on synthetic slides. Needs a display."""

import os
import shutil
import tempfile
from pathlib import Path

import napari
import shapely
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer

from napari_mvh.regions.roi import Roi, palette_colour
from napari_mvh.slides.phantom import draw_phantom, write_pyramid

ROOT = Path(__file__).parents[1]
PICTURES = ROOT / "docs/pictures"


def write_slides(folder: Path) -> None:
    write_pyramid(folder / "case 2.tif", draw_phantom(2, 2048, 1536, 0).pixels)
    write_pyramid(folder / "case 3.tif", draw_phantom(3, 2048, 1536, 1).pixels)
    shutil.copy(ROOT / "sample_data/synthetic-phantom.tif", folder / "case 1.tif")
    (folder / "case 4.tif").write_bytes((folder / "case 1.tif").read_bytes()[:9000])


def take_pictures(folder: Path) -> None:
    viewer = napari.Viewer()
    _, panel = viewer.window.add_plugin_dock_widget("napari-mvh", "Analyse a slide")
    viewer.window.resize(1366, 768)

    def wait(milliseconds: int = 1500, until=lambda: not (panel.job.busy or panel.listing.job.busy)) -> None:
        while True:
            ready, loop = until(), QEventLoop()
            QTimer.singleShot(milliseconds if ready else 50, loop.quit)
            loop.exec()
            if ready:
                return

    def take(name: str, tab: int) -> None:
        panel.tabs.setCurrentIndex(tab)
        wait(700, lambda: True)
        Image.fromarray(viewer.window.screenshot(flash=False)[..., :3]).save(PICTURES / f"{name}.jpg", quality=80)

    wait()
    panel.models.names.setCurrentText("phantom")
    panel.open(folder / "case 1.tif")
    panel.analyse_button.click()
    wait(0, lambda: panel.analysis is not None)
    take("provisional", 0)
    wait()
    panel.findings.step(1)
    panel.findings.set_state("accepted")
    viewer.reset_view()
    wait()
    take("findings", 0)
    panel.why.tiles_button.click()
    wait()
    panel.findings.step(-1)
    panel.why.region_button.click()
    wait()
    take("why", 2)
    viewer.theme = "light"
    panel.open(folder)
    wait()
    wait()
    viewer.reset_view()
    take("worklist", 4)
    panel.current.change(
        [], [Roi(shapely.box(1000, 1900, 3300, 2300), "normal", colour=palette_colour(1), state="accepted")]
    )
    panel.teach.learn_button.click()
    wait()
    take("teach", 3)
    panel.current.wait_until_saved()


def main() -> None:
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        os.environ["NAPARI_MVH_HOME"] = f"{work}/home"
        write_slides(Path(work) / "slides")
        take_pictures(Path(work) / "slides")


if __name__ == "__main__":
    main()
