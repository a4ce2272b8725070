"""Take the pictures in docs/ from the real window, on the sample case. Needs a display."""

import os
import tempfile
from pathlib import Path

from qtpy.QtCore import QEventLoop, QTimer

from napari_mvh.gui.launch import reading_window

PICTURES = Path(__file__).parents[1] / "docs/pictures"


def take_pictures() -> None:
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

    panel.welcome.sample_button.click()
    wait(until=lambda: panel.analysis is not None)
    wait()
    findings.step(1)
    for _ in panel.current.rois:
        wait()
        findings.set_state("accepted")
    findings.conclusion.finish()
    wait()
    viewer.reset_view()
    wait()
    take("findings", "Findings")
    take("worklist", "List")
    panel.gallery.present()
    wait(3000)
    take("gallery", "Findings", panel.gallery)
    panel.gallery.hide()
    panel.maps.choose("Experts")
    wait(3000)
    take("experts", "Maps")
    panel.current.wait_until_saved()


def main() -> None:
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        os.environ["NAPARI_MVH_HOME"] = f"{work}/home"
        os.environ["NAPARI_MVH_CACHE"] = f"{work}/cache"
        take_pictures()


if __name__ == "__main__":
    main()
