"""A damaged or missing tile is a gap in just its place, unless another level has its pixels."""

import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_mvh import open_slide
from napari_mvh.errors import SlideError
from napari_mvh.slides.readers.source import Box
from tests.slides import vendor_files as vendor

WHOLE = Box(0, 0, 512, 512)
LOST = Box(128, 128, 128, 128)
LOST_INDEX = 5


@pytest.fixture(scope="module")
def tissue(data):
    return tifffile.imread(data / "camelyon16/slides/10694.tif")


def pyramid(path, pixels, steps=(1, 4), compression="jpeg"):
    with tifffile.TiffWriter(path) as tiff:
        for step in steps:
            level = np.asarray(Image.fromarray(pixels).reduce(step))
            tiff.write(level, tile=(128, 128), compression=compression, subfiletype=int(step > 1), metadata=None)
    return path


def overwrite(path, start, count, filler=b"\0"):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(filler * count)


def spoil(path, how, page=0, index=LOST_INDEX):
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        start, count = tiff.pages[page].dataoffsets[index], tiff.pages[page].databytecounts[index]
        if how == "missing":
            counts = tiff.pages[page].tags["TileByteCounts"]
            counts.overwrite([0 if place == index else each for place, each in enumerate(counts.value)])
    if how != "missing":
        first, last = {"start": (0, 64), "middle": (count // 3, 2 * count // 3), "end": (count // 2, count)}[how]
        overwrite(path, start + first, last - first)
    return path


def read(path, side=512):
    with open_slide(path) as slide:
        return slide.read_patch(WHOLE, side, side)


@pytest.mark.parametrize("steps", [(1,), (1, 4)], ids=["flat", "pyramid"])
@pytest.mark.parametrize(
    ("compression", "how"),
    [*(("jpeg", how) for how in ("start", "middle", "end", "missing")), ("jpeg2000", "end"), ("zlib", "middle")],
)
def test_a_lost_tile_is_a_gap(tmp_path, tissue, steps, compression, how):
    path = spoil(pyramid(tmp_path / "a.tif", tissue, steps, compression), how)
    pixels, gaps = read(path)
    assert (gaps, read(path, 256).gaps) == ((LOST,), (LOST,))
    assert np.abs(pixels[256:].astype(int) - tissue[256:]).mean() < 6
    assert set(np.unique(pixels[128:256, 128:256])) == {110, 160}


@pytest.mark.parametrize("how", ["end", "missing"])
def test_a_reduced_levels_lost_tile_is_made_from_the_full_one(tmp_path, tissue, how):
    pixels, gaps = read(spoil(pyramid(tmp_path / "a.tif", tissue), how, page=1, index=0), 128)
    assert gaps == ()
    assert np.abs(pixels.astype(int) - np.asarray(Image.fromarray(tissue).reduce(4))).mean() < 6


@pytest.mark.parametrize("steps", [(1,), (1, 4)], ids=["flat", "pyramid"])
def test_a_tile_that_was_left_out_over_glass_is_no_gap(tmp_path, tissue, steps):
    pixels = tissue.copy()
    pixels[:, :256] = 243
    assert read(spoil(pyramid(tmp_path / "a.tif", pixels, steps), "missing")).gaps == ()


@pytest.mark.parametrize("how", ["start", "middle", "end"])
def test_openslide_goes_on_after_a_damaged_tile(tmp_path, tissue, monkeypatch, how):
    monkeypatch.setenv("NAPARI_MVH_READER", "openslide")
    pixels, gaps = read(spoil(pyramid(tmp_path / "a.tif", tissue), how))
    assert gaps == (LOST,)
    assert np.abs(pixels[256:].astype(int) - tissue[256:]).mean() < 6


@pytest.mark.parametrize("lost", ["0/0.1.1", "0/?.1.1"], ids=["one colour", "all colours"])
def test_a_zarr_that_lacks_a_chunk_has_a_gap(tmp_path, tissue, lost):
    store = vendor.write_zarr(tmp_path / "a.zarr", tissue.transpose(2, 0, 1), 1)
    for file in store.glob(lost):
        file.unlink()
    assert read(store).gaps == (LOST,)


@pytest.mark.parametrize("codec", ["jpeg", "jpeg-ls"])
def test_a_damaged_dicom_frame_is_a_gap(tmp_path, tissue, codec):
    path = vendor.write_dicom(tmp_path / "a.dcm", [tissue], 1, codec)
    frame = vendor.CODECS[codec][1](vendor.tiles_of(tissue)[1, 1])
    overwrite(path, path.read_bytes().index(frame) + len(frame) // 2, len(frame) - len(frame) // 2)
    assert read(path).gaps == (LOST,)


@pytest.mark.parametrize("half", [0, 1], ids=["start", "end"])
def test_a_damaged_olympus_tile_is_a_gap(tmp_path, tissue, half):
    path = vendor.write_vsi(tmp_path / "a.vsi", {10001: tissue})
    stack = tmp_path / "_a_/stack10001/frame_t.ets"
    frame = vendor.imagecodecs.jpeg8_encode(vendor.tiles_of(tissue)[1, 1], 95)
    overwrite(stack, stack.read_bytes().index(frame) + half * len(frame) // 2, len(frame) // 2)
    assert any(gap.overlaps(LOST) for gap in read(path).gaps)


def test_a_gap_in_the_second_scene_lies_where_that_scene_does(tmp_path, tissue):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif", ome=True) as tiff:
        for pixels in (tissue[::-1], tissue):
            tiff.write(pixels, tile=(128, 128), compression="jpeg")
    with open_slide(spoil(path, "end", page=1)) as slide:
        x, y, *_ = slide.scenes[1].box
        assert set(slide.read_patch(Box(0, 0, slide.width, slide.height), 384, 96).gaps) == {
            Box(x + 128, y + 128, 128, 128)
        }


def test_a_drive_that_goes_away_is_no_gap_but_a_failure(tmp_path, tissue, monkeypatch):
    def fail(*_):
        raise OSError(5, "Input/output error")

    with open_slide(shutil.copy(pyramid(tmp_path / "a.tif", tissue), tmp_path / "b.tif")) as slide:
        monkeypatch.setattr("napari_mvh.slides.readers.tiff_source.SharedFile.read", fail)
        with pytest.raises(SlideError, match="Is its drive still there"):
            slide.read(WHOLE, 64, 64)
