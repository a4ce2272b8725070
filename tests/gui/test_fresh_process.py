"""What depends on the order of imports, which other tests in the same process would hide."""

import subprocess
import sys

import pytest

WINDOW = """
import napari, napari_mvh
from napari_mvh import adapt
from qtpy.QtCore import QEventLoop
viewer = napari.Viewer()
"""
FROM_THE_PANEL = """
_, panel = viewer.window.add_plugin_dock_widget("napari-mvh", "Adapt an encoder")
panel.slides.value = "empty"
panel.adapt_button.click()
waiting = QEventLoop()
panel.job.busy_changed.connect(waiting.quit)
waiting.exec()
print(panel.job.error.text())
"""
FROM_THE_CONSOLE = """
try:
    adapt("empty", "lab.adapter")
except napari_mvh.MvhError as error:
    print(error)
"""


@pytest.mark.parametrize("start", [FROM_THE_PANEL, FROM_THE_CONSOLE], ids=["panel", "console"])
@pytest.mark.slow
def test_adapting_can_be_the_first_thing_done_in_a_window(start, tmp_path):
    (tmp_path / "empty").mkdir()
    script = WINDOW + start + "viewer.close()"
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert (ended.returncode, "empty" in ended.stdout) == (0, True), ended.stdout + ended.stderr


ANALYSE_ASK_AND_TEACH = """
import napari, shapely, sys
from qtpy.QtCore import QEventLoop
from pathlib import Path
from napari_mvh.regions.roi import Roi

viewer = napari.Viewer()
_, panel = viewer.window.add_plugin_dock_widget("napari-mvh", "Analyse a slide")
panel.open(Path(sys.argv[1]))
panel.models.names.setCurrentText("phantom")
panel.current.change([], [Roi(shapely.box(x, 200, x + 250, 450), str(x), state="accepted") for x in (270, 800)])
for button in (panel.analyse_button, panel.why.region_button, panel.teach.learn_button):
    panel.current.select(panel.current.rois[0])
    button.click()
    waiting = QEventLoop()
    panel.job.busy_changed.connect(waiting.quit)
    waiting.exec()
print(repr(panel.job.error.text()), panel.analysis.card.name, "torch" in sys.modules)
viewer.close()
"""


def test_the_windows_process_never_loads_torch(nests_slide, encoders_at_hand):
    command = [sys.executable, "-c", ANALYSE_ASK_AND_TEACH, nests_slide[0]]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert ended.stdout.strip() == "'' taught from examples False", ended.stderr
