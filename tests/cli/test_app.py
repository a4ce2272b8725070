import json
import subprocess
import sys

import pytest

from napari_mvh.failures import log_file
from tests.helpers import HERE, read_json, run_cli


def test_info_gives_json_on_standard_output(corner_slide, capsys):
    assert run_cli("info", corner_slide[0], "--json") == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["width"], facts["height"], facts["mpp"], len(facts["levels"])) == (1603, 1101, 0.5, 2)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["info", "missing.svs"], 1, "missing.svs: cannot be opened"),
        (["analyse", "a.svs", "--out", "o", "--model", "nope"], 2, "colorectal, cytokeratin, lymph-node, phantom"),
        (["analyse", "a.svs", "--out", "o", "--mpp", "0"], 2, "mpp"),
        (["analyse", "a.svs", "--out", "o", "--device", "abacus"], 2, "abacus"),
        (["analyse", ".", "--out", "o"], 2, "holds no slides"),
        (["train", ".", "--labels", "a.csv", "--out", "o", "--method", "nope"], 2, "mvh-snuffy"),
        (["train", ".", "--labels", "a.csv", "--out", "o", "--folds", "3", "--split", "x"], 2, "not both"),
        (["train", ".", "--labels", "a.csv", "--out", "o"], 1, "a.csv: cannot be opened"),
        (["evaluate", ".", "--labels", "a.csv"], 1, "holds no results"),
    ],
)
def test_errors_are_one_line_with_the_right_status(arguments, status, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_cli(*arguments) == status
    printed = capsys.readouterr()
    *_, line = printed.err.splitlines()
    assert (line.startswith("Error: "), "Traceback" in printed.err) == (True, False)
    assert cause in line
    assert printed.out == ""


@pytest.mark.parametrize(("kind", "entry"), [("models", "lymph-node"), ("encoders", "88 MB"), ("methods", "top_k=2")])
def test_lists(kind, entry, capsys):
    assert run_cli("list", kind) == 0
    assert entry in capsys.readouterr().out


def test_help_the_panels_and_opening_a_slide_load_no_torch(corner_slide):
    program = """
import sys, napari
from napari_mvh.cli.app import app
app(["analyse", "--help"], standalone_mode=False)
viewer = napari.Viewer(show=False)
viewer.window.add_plugin_dock_widget("napari-mvh", "Train a model")
viewer.window.add_plugin_dock_widget("napari-mvh", "Adapt an encoder")
viewer.window.add_plugin_dock_widget("napari-mvh", "Analyse a slide")[1].slides.open(sys.argv[1])
print(len(viewer.layers), "torch" in sys.modules)
viewer.close()
"""
    done = subprocess.run([sys.executable, "-c", program, corner_slide[0]], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "1 False"


def test_the_demo_analyses_the_phantom_and_photographs_the_window(tmp_path):
    command = [sys.executable, "-m", "napari_mvh", "demo", "--out", tmp_path, "--close"]
    subprocess.run(command, check=True, timeout=300)
    assert read_json(tmp_path / "synthetic-phantom/result.json")["prediction"] == "tumour"
    assert (tmp_path / "screenshot.png").stat().st_size > 100_000


@pytest.mark.parametrize("place", [None, 0, 2])
def test_tracebacks_go_to_the_log_and_with_verbose_to_the_screen(place, tmp_path, capsys):
    (tmp_path / "cut.svs").write_bytes(b"II*\0 cut short")
    for arguments in (["info", tmp_path / "cut.svs"], ["analyse", tmp_path / "cut.svs", *HERE, "--out", tmp_path]):
        log_file().unlink(missing_ok=True)
        if place is not None:
            arguments.insert(place, "--verbose")
        assert run_cli(*arguments) == 1
        assert ("in open_slide" in capsys.readouterr().err) == (place is not None)
        assert "in open_slide" in log_file().read_text(encoding="utf-8")
