"""Install the committed code as a user would, each way in a new environment, and try it there. Needs a display.

python -m scripts.check_install [wheel] [git]
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
BINDINGS = {"wheel": "pyqt6", "git": "pyside6"}
IN_NAPARI = """
import sys, napari, napari_mvh, qtpy
from qtpy.QtCore import QEventLoop
assert napari_mvh.__file__.startswith(sys.prefix)
viewer = napari.Viewer()
_, panel = viewer.window.add_plugin_dock_widget("napari-mvh", "Analyse a slide")
viewer.open_sample("napari-mvh", "phantom")
panel.slides.follow_layers()
panel.models.names.setCurrentText("phantom")
panel.analyse_button.click()
waiting = QEventLoop()
panel.job.busy_changed.connect(waiting.quit)
waiting.exec()
assert (panel.analysis.prediction, len(panel.current.rois)) == ("tumour", 3), panel.job.error.text()
print(qtpy.API_NAME, "shows", [layer.name for layer in viewer.layers])
viewer.close()
"""


def check(way: str, folder: Path) -> None:
    """Install into `folder` with the newest releases, not the pinned ones, and analyse the sample."""
    venv.create(folder / "env", with_pip=True)
    programs = Path(sysconfig.get_path("scripts", "venv", {"base": folder / "env"}))
    unset = ("PYTHONPATH", "QT_API")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= {"NAPARI_MVH_CACHE": str(folder / "cache"), "NAPARI_MVH_HOME": str(folder / "home")}

    def run(program: str, *arguments: object) -> None:
        subprocess.run([programs / program, *map(str, arguments)], cwd=folder, env=environment, check=True)

    package = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        run("pip", "wheel", "--quiet", "--no-deps", package)
        package = str(next(folder.glob("*.whl")))
    run("pip", "install", "--quiet", "--no-compile", package, BINDINGS[way])
    run("npe2", "validate", "--imports", "napari-mvh")
    run("napari-mvh", "doctor")
    run("napari-mvh", "demo", "--close")  # which also fetches the encoder
    run("python", "-c", IN_NAPARI)


if __name__ == "__main__":
    for way in sys.argv[1:] or BINDINGS:
        with tempfile.TemporaryDirectory() as temporary:
            check(way, Path(temporary))
