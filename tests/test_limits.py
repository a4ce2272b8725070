"""Inputs at and past the limits, in a process that may allocate 3 GB."""

import json
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import openpyxl
import pytest
import safetensors.torch
import tifffile

from napari_mvh.models.card import METADATA_KEY, read_card
from napari_mvh.models.catalogue import find_model
from napari_mvh.slides.phantom import draw_phantom
from tests.helpers import write_tiff

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on allocated memory")

CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
from pathlib import Path
import napari_mvh
from napari_mvh.cohorts.tables import read_table
from napari_mvh.regions.formats.any_format import read_annotations
for line in sys.stdin:
    try:
        print(eval(line))
    except napari_mvh.MvhError as error:
        print(error)
"""


def answers(folder, *expressions):
    done = subprocess.run(
        [sys.executable, "-c", CAPPED], input="\n".join(expressions), cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def claiming(path, **tags):
    """A small TIFF whose tags claim more."""
    write_tiff(path, np.zeros((16, 16, 3), np.uint8), compression="deflate", tile=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in tags.items():
            tiff.pages[0].tags[name].overwrite(value, dtype="I")


def sparse_slide(path, width, height, tissue):
    """Only its first and last tiles are stored, on each of three levels."""
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for shrink in (1, 16, 64):
            side = len(tissue) // shrink
            glass, gaps = np.full((side, side, 3), 255, np.uint8), [None] * (width * height // len(tissue) ** 2 - 2)
            tiles = [glass, *gaps, tissue[::shrink, ::shrink].copy()]
            options = {
                "resolution": (4e4 / shrink,) * 2,
                "resolutionunit": "CENTIMETER",
                "subfiletype": int(shrink > 1),
            }
            shape = (height // shrink, width // shrink, 3)
            tiff.write(iter(tiles), shape=shape, dtype="uint8", tile=(side, side), metadata=None, **options)


def test_past_each_limit_comes_a_refusal(tmp_path):
    claiming(tmp_path / "wide.tif", ImageWidth=3_000_000)
    claiming(tmp_path / "one-strip.tif", ImageWidth=60_000, ImageLength=60_000, RowsPerStrip=60_000)
    claiming(tmp_path / "metres.tif", ImageWidth=13_000, ImageLength=13_000, RowsPerStrip=13_000)
    with h5py.File(tmp_path / "tiles.h5", "w") as file:
        file.create_dataset("features", (3_000_000, 256), "f4", chunks=True)
    for name, size in (("large.csv", 51 << 20), ("large.geojson", 101 << 20), ("large.mvh", 17 << 30)):
        with (tmp_path / name).open("wb") as file:
            file.truncate(size)
    (tmp_path / "lines.csv").write_text("a\n" * 20_000_000)
    (tmp_path / "cells.csv").write_text("slide," * 10_000 + "\n" + "a\n" * 100_000)
    book = openpyxl.Workbook()
    book.active["XFD1"] = book.active["A1000000"] = "stray"
    book.save(tmp_path / "stray.xlsx")
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(301 << 20))
    card = read_card(find_model("phantom")).model_dump()
    card |= {"calibrations": card["calibrations"] * 100, "method": card["method"] | {"width": 4096, "depth": 48}}
    weights = safetensors.torch.load_file(find_model("phantom"))
    safetensors.torch.save_file(weights, tmp_path / "boastful.mvh", {METADATA_KEY: json.dumps(card)})
    safetensors.torch.save_file(weights, tmp_path / "deep.mvh", {METADATA_KEY: "[" * 100_000})
    cases = {
        "napari_mvh.open_slide('wide.tif')": "limit is 2,000,000 a side",
        "napari_mvh.open_slide('one-strip.tif')": "Convert it to a tiled TIFF",
        "napari_mvh.analyse('metres.tif', 'phantom', mpp=20)": "260 x 260 mm",
        "napari_mvh.analyse('tiles.h5', 'phantom')": "limits are 2,000,000 tiles",
        "read_table(Path('large.csv'))": "50 MB allowed",
        "read_table(Path('lines.csv'))": "limit is 1,100,000",
        "read_table(Path('cells.csv'))": "cells allowed",
        "read_table(Path('stray.xlsx'))": "cells allowed",
        "read_table(Path('packed.xlsx'))": "300 MB allowed",
        "read_annotations(Path('large.geojson'))": "100 MB allowed",
        "napari_mvh.analyse('tiles.h5', 'large.mvh')": "16 GB allowed",
        "napari_mvh.analyse('tiles.h5', 'boastful.mvh')": "do not fit",
        "napari_mvh.analyse('tiles.h5', 'deep.mvh')": "is damaged",
    }
    for (call, cause), answer in zip(cases.items(), answers(tmp_path, *cases), strict=True):
        assert cause in answer, call


@pytest.mark.slow
def test_a_vast_slide_and_a_vast_bag_are_analysed_whole(tmp_path):
    at_40x = draw_phantom(1, 1024, 1024, [(500, 500, 200)]).pixels.repeat(2, 0).repeat(2, 1)
    sparse_slide(tmp_path / "vast.tif", 200_704, 100_352, at_40x)
    with h5py.File(tmp_path / "bag.h5", "w") as file:
        file["features"] = np.random.default_rng(0).random((200_000, 256), np.float32)
        file["coords"] = np.mgrid[:500, :400].reshape(2, -1).T * 64
    assert answers(
        tmp_path,
        "[int(side // 2048) for side in napari_mvh.analyse('vast.tif', 'phantom', out='a').rois()[0].outline.bounds]",
        "napari_mvh.analyse('bag.h5', 'phantom').tiles_analysed",
    ) == ["[97, 48, 97, 48]", "200000"]
