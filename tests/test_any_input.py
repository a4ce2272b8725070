"""Whatever is done to a good file, reading it gives a result or an `MvhError`."""

import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_mvh
from napari_mvh.cohorts.labels import TableSettings, read_labels
from napari_mvh.encoders.adapters.adapter_file import read_adapter_file
from napari_mvh.models.model import Model
from napari_mvh.regions.formats.any_format import read_annotations, write_annotations
from napari_mvh.results.store.result_files import StoredResult
from napari_mvh.results.store.snapshot import load_snapshot, slide_of
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.readers.source import Box
from napari_mvh.slides.tiles import read_batch
from napari_mvh.workflows.inputs.list_files import read_list
from tests.helpers import SEEDED, read_review, write_tiff

STORED = Path(__file__).parent / "stored/0.1"
TOKENS = [
    b"",
    b"0",
    b"-1",
    b"1e999",
    b"NaN",
    b"null",
    b"[]",
    b"{}",
    b'""',
    b'"',
    b",",
    b"\n",
    b"\0",
    b"\xff",
    b"9" * 30,
]
EDITS = st.lists(st.tuples(st.integers(0, 10**6), st.sampled_from(TOKENS), st.booleans()), min_size=1, max_size=3)


def read_slide(path):
    with napari_mvh.open_slide(path) as slide:
        return slide.read(Box(0, 0, 64, 64), 32, 32)


def read_stored_review(path):
    return read_review(path, slide_of(STORED / "results/phantom/analysis.npz")[1])


READERS = {
    "labels.csv": lambda path: read_labels(path, TableSettings()),
    "labels.xlsx": lambda path: read_labels(path, TableSettings()),
    "list.txt": read_list,
    "rois.geojson": read_annotations,
    "asap.xml": read_annotations,
    "imagescope.xml": read_annotations,
    "review.geojson": read_stored_review,
    "result.json": lambda path: StoredResult.read(path.parent),
    "analysis.npz": load_snapshot,
    "model.mvh": Model.load,
    "lab.adapter": read_adapter_file,
    "slide.tif": read_slide,
}


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder, rows = (
        tmp_path_factory.mktemp("good"),
        [["slide", "patient", "label"], ["007", "p1", "x"], ["a b", "p2", "y"]],
    )
    (folder / "labels.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(folder / "labels.xlsx")
    (folder / "list.txt").write_text("a.svs\nward/b 2.svs\n")
    for kind in ("asap", "imagescope"):
        write_annotations(folder / f"{kind}.xml", read_annotations(STORED / "results/phantom/review.geojson"), kind)
    write_tiff(folder / "slide.tif", np.full((64, 64, 3), 200, np.uint8), tile=(32, 32), compression="jpeg")
    return {path.name: path.read_bytes() for path in [*STORED.rglob("*.*"), *folder.iterdir()] if path.name in READERS}


def edited(content, edits):
    """Text has a word or number replaced. Binary files have bytes overwritten in place, mostly near the header."""
    for where, token, in_place in edits:
        if in_place or b"\0" in content[:16]:
            at = where % max(1, min(len(content), 4000) if in_place else len(content))
            content = content[:at] + token + content[at + len(token) :] if token else content[:at]
        elif words := list(re.finditer(rb'"[^"]*"|[\w.]+', content)):
            start, end = words[where % len(words)].span()
            content = content[:start] + token + content[end:]
    return content


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", READERS)
@settings(SEEDED, max_examples=150)
@given(edits=EDITS)
def test_a_damaged_file_gives_a_result_or_our_error_with_its_name(name, edits, good, tmp_path):
    (path := tmp_path / name).write_bytes(edited(good[name], edits))
    try:
        outcome = READERS[name](path)
    except napari_mvh.MvhError as error:
        outcome = str(error).startswith(str(path)) or None
    assert outcome is not None


@pytest.mark.parametrize("name", READERS)
def test_the_good_files_are_good(name, good, tmp_path):
    (path := tmp_path / name).write_bytes(good[name])
    assert READERS[name](path) is not None


@settings(SEEDED, max_examples=40)
@given(st.integers(1, 150), st.integers(1, 150), st.integers(8, 70), st.sampled_from([0.25, 0.5, 2.0]))
def test_tiles_cover_any_slide_exactly_once(tmp_path, width, height, side, mpp):
    pixels = np.random.default_rng(width).integers(0, 255, (height, width, 3), np.uint8)
    with napari_mvh.open_slide(write_tiff(tmp_path / "a.tif", pixels, mpp, tile=(16, 32))) as slide:
        grid = TileGrid.covering(slide, side * mpp)
        tiles = read_batch(slide, grid, np.mgrid[: grid.rows, : grid.columns].reshape(2, -1).T[:, ::-1], side).pixels
    joined = np.vstack([np.hstack(row) for row in np.split(tiles, grid.rows)])
    assert np.array_equal(
        joined, np.pad(pixels, [(0, -height % side), (0, -width % side), (0, 0)], constant_values=255)
    )
