"""The examples in the README and the docs."""

import os
import re
import shlex
import shutil
from pathlib import Path

import openpyxl
import typer

from napari_mvh.cli.app import app
from napari_mvh.regions.formats.geojson import read_geojson, write_geojson
from napari_mvh.regions.roi import Roi
from napari_mvh.slides.phantom import draw_phantom
from tests.helpers import overlap, read_json, run_cli, write_table, write_tiff

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines())
    return [words[1:] for words in lines if words[:1] == ["napari-mvh"]]


def test_every_command_has_only_flags_that_exist():
    program = typer.main.get_command(app)
    found = [words for page in PAGES for block in blocks(page, "sh") for words in commands(block)]
    assert len(found) > 20
    for name, *arguments in found:
        assert program.commands[name].make_context(name, arguments).args == []


def test_every_link_leads_to_a_page_and_a_heading():
    for page in PAGES:
        for target, _, anchor in (
            link.partition("#") for link in re.findall(r"]\((?!http)(.*?)\)", page.read_text("utf-8"))
        ):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            headings = re.findall("^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], page.name


def test_the_python_example_finds_the_sample_slides_nests(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)
    exec(blocks(ROOT / "docs/analysing.md", "python")[0], {})
    found, truth = (
        read_geojson(Path(name)) for name in ("results/rois.geojson", "sample_data/synthetic-phantom.geojson")
    )
    assert len(found) == len(truth) == 3
    assert all(max(overlap(roi.outline, nest.outline) for roi in found) > 0.8 for nest in truth)


def test_the_training_guide_leads_from_slides_to_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = {"slides": [["slide", "label"]], "new-slides": [["slide", "label"]]}
    for seed in range(16):
        folder = Path("slides" if seed < 12 else "new-slides")
        folder.mkdir(exist_ok=True)
        phantom = draw_phantom(seed, 448, 448, [(224, 224, 200)] * (seed % 2), fill=True)
        write_tiff(folder / f"{seed}.tif", phantom.pixels)
        write_geojson(Path(f"outlines/{seed}.geojson"), [Roi(nest, "tumour") for nest in phantom.nests], None)
        tables[folder.name].append([str(seed), ["normal", "tumour"][seed % 2]])
    write_table(Path("new-labels.csv"), tables["new-slides"])
    book = openpyxl.Workbook()
    for row in tables["slides"]:
        book.active.append(row)
    book.save("labels.xlsx")
    for words in commands(blocks(ROOT / "docs/training.md", "sh")[0]):
        assert run_cli(*words, *["--set", "epochs=1", "--set", "tile_steps=30"] * (words[0] == "train")) == 0
    assert read_json(Path("results/metrics.json"))["slides"] == 4


def test_doctor_finds_nothing_wrong_but_what_is(monkeypatch, capsys, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; os.abort()")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("NAPARI_MVH_CACHE", str(tmp_path / "onnxruntime.py"))
    monkeypatch.chdir(tmp_path)
    assert run_cli("doctor") == 1
    rows = {name: rest for name, *rest in (line.split("\t") for line in capsys.readouterr().out.splitlines())}
    assert {name for name, (state, *_) in rows.items() if state != "ok"} == {"onnx", "cache"}
    assert ("pip install" in rows["onnx"][-1], "NAPARI_MVH_CACHE" in rows["cache"][-1], "OpenGL" in rows["qt"][1]) == (
        True,
    ) * 3
