"""Install the committed code with pip as a user would, outside the checkout, and try it there. Needs a display.

python -m scripts.check_install [--python EXECUTABLE] [--slide FILE] [wheel] [git]
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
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


def check(way: str, venv: Path, folder: Path, slide: Path | None) -> None:
    """Install into `venv` with the newest releases, not the pinned ones, and analyse the sample in `folder`."""
    folder.mkdir()
    programs = Path(sysconfig.get_path("scripts", "venv", {"base": venv}))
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
    run("pip", "check")
    run("npe2", "validate", "--imports", "napari-mvh")
    run("napari-mvh", "doctor")
    run("napari-mvh", "demo", "--close")  # which also fetches the encoder
    run("python", "-c", IN_NAPARI)
    if slide is not None:
        run("napari-mvh", "analyse", slide.resolve(), "--out", "results")
        print((folder / "results" / "summary.csv").read_text(encoding="utf-8-sig"), flush=True)
    # The next way reuses the other dependencies, which are the same and take gigabytes.
    run("pip", "uninstall", "--quiet", "--yes", "napari-mvh", BINDINGS[way])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ways", nargs="*", metavar="wheel|git", default=list(BINDINGS))
    parser.add_argument("--python", default=sys.executable, help="the Python to install for")
    parser.add_argument("--slide", type=Path, help="a slide to analyse too, with the default model")
    options = parser.parse_args()
    if unknown := set(options.ways) - set(BINDINGS):
        parser.error(f"choose wheel or git, not {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as temporary:
        venv = Path(temporary, "venv")
        subprocess.run([options.python, "-m", "venv", venv], check=True)
        for way in options.ways:
            check(way, venv, Path(temporary, way), options.slide)


if __name__ == "__main__":
    main()
