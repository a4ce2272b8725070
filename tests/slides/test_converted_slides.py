"""Slides whose levels are padded to whole tiles, or whose colour space is labelled wrongly."""

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from napari_mvh import open_slide
from napari_mvh.errors import SlideError
from napari_mvh.slides.pyramid import lazy_pyramid
from napari_mvh.slides.readers.padding import place_levels
from napari_mvh.slides.readers.source import Box, Level, downsamples
from tests.helpers import SEEDED, write_tiff
from tests.slides import vendor_files as vendor

SIDE = vendor.SIDE
GLASS = 243
STEPS = (1, 2, 4, 8, 16)
RESAMPLED = 9
"""The mean error where OpenSlide shifts a level by a fraction of a pixel."""


@pytest.fixture(scope="module")
def tissue(data):
    return tifffile.imread(data / "camelyon16/slides/10694.tif")[:256, :256]


def on_glass(tissue, width, height):
    """The tissue lies in the far corner, where a wrong scale moves it most."""
    return np.pad(tissue, [(height - 256, 0), (width - 256, 0), (0, 0)], constant_values=GLASS)


def reduced(pixels, step):
    return np.asarray(Image.fromarray(pixels).reduce(step))


def padded_levels(pixels):
    levels = {step: reduced(pixels, step) for step in STEPS}
    return {s: np.pad(level, [(0, -side % SIDE) for side in level.shape[:2]] + [(0, 0)]) for s, level in levels.items()}


def assert_shows(path, pixels, steps, tolerance=4):
    height, width = pixels.shape[:2]
    with open_slide(path) as slide:
        assert (slide.width, slide.height, slide.notes) == (width, height, [])
        for step in steps:
            shown = slide.read(Box(width - 256, height - 256, 256, 256), 256 // step, 256 // step)
            assert np.abs(shown.astype(int) - reduced(pixels[-256:, -256:], step)).mean() < tolerance
        assert all(level.shape[1] * height == level.shape[0] * width for level in lazy_pyramid(slide))
        return [level.downsample_x for level in slide.levels]


@pytest.mark.parametrize("height", [896, 640], ids=["square", "oblong"])
@pytest.mark.parametrize("kind", ["stated", "copied", "unflagged", "ome", "openslide"])
def test_a_tiffs_padded_levels_show_the_tissue_in_its_place(tmp_path, tissue, monkeypatch, kind, height):
    pixels = on_glass(tissue, 896, height)
    monkeypatch.setenv("NAPARI_MVH_READER", kind)
    with tifffile.TiffWriter(path := tmp_path / "a.tif", ome=kind == "ome") as tiff:
        for step, level in padded_levels(pixels).items():
            options = {"subifds": 4 * (step == 1) or None} if kind == "ome" else {"metadata": None}
            size = {"resolution": (1e4 / (step if kind == "stated" else 1),) * 2, "resolutionunit": "CENTIMETER"}
            tiff.write(level, tile=(SIDE, SIDE), subfiletype=int(step > 1 and kind != "unflagged"), **size, **options)
    assert assert_shows(path, pixels, STEPS, RESAMPLED if kind == "openslide" else 1)[:3] == [1, 2, 4]


def test_padded_levels_that_are_stored_as_separate_images_are_no_scenes(tmp_path, tissue):
    pixels = on_glass(tissue, 896, 640)
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif", ome=True) as tiff:
        for step, level in padded_levels(pixels).items():
            tiff.write(level, tile=(SIDE, SIDE), metadata={"PhysicalSizeX": step / 2, "PhysicalSizeY": step / 2})
    assert_shows(path, pixels, [1])


@pytest.mark.parametrize(("codec", "count"), [("jpeg", 4), ("jpeg", 5), ("jpeg-ls", 4)])
def test_a_dicoms_padded_levels_take_their_scale_from_their_spacing(tmp_path, tissue, codec, count):
    pixels = on_glass(tissue, 896, 640)
    shared = {f"{name}UID": uid.generate_uid() for name in ("SeriesInstance", "StudyInstance", "FrameOfReference")}
    for step, level in list(padded_levels(pixels).items())[:count]:
        vendor.write_dicom(tmp_path / f"{step}.dcm", [level], step, codec, **shared)
    assert assert_shows(tmp_path, pixels, STEPS, RESAMPLED) == [1, 2, 4, 8]


def test_a_second_scan_in_a_dicom_series_is_never_taken_for_a_level(tmp_path, tissue):
    shared = {f"{name}UID": uid.generate_uid() for name in ("SeriesInstance", "StudyInstance", "FrameOfReference")}
    elsewhere = [vendor.item(XOffsetInSlideCoordinateSystem=9, YOffsetInSlideCoordinateSystem=9)]
    for folder, place in (("apart", {"TotalPixelMatrixOriginSequence": elsewhere}), ("together", {})):
        vendor.write_dicom(tmp_path / folder / "1.dcm", [tissue], 1, "jpeg", **shared)
        vendor.write_dicom(tmp_path / folder / "2.dcm", [tissue[:100, :200]], 1, "jpeg", **shared, **place)
    with open_slide(tmp_path / "apart") as slide:
        assert [scene.box[2:] for scene in slide.scenes] == [(256, 256), (200, 100)]
    with pytest.raises(SlideError, match=r"not supported.*the same place"):
        open_slide(tmp_path / "together")


def test_a_zarrs_padded_levels_take_their_scale_from_their_transforms(tmp_path, tissue):
    pixels = on_glass(tissue, 384, 384)
    group = zarr.open_group(vendor.write_zarr(tmp_path / "a.zarr", pixels, 1, axes="yxc", steps=(1, 4)))
    group.create_array("1", data=padded_levels(pixels)[4], overwrite=True)
    assert assert_shows(tmp_path / "a.zarr", pixels, [4]) == [1, 4]


@settings(SEEDED, max_examples=100)
@given(
    st.tuples(st.integers(5000, 200_000), st.integers(5000, 200_000) | st.none()),
    st.sampled_from([240, 256, 512, 1024]),
    st.sampled_from([2, 4]),
    st.sampled_from(["all", "reduced", "full", "none"]),
    st.booleans(),
)
def test_no_level_gets_a_wrong_scale(size, tile, step, padded, is_stated):
    factors = [step**n for n in range(8) if step**n <= 2 * max(filter(None, size)) / tile]

    def stored(factor):
        unit = tile if padded in ("all", "full" if factor == 1 else "reduced") else 1
        return [-(-(side or size[0]) // (factor * unit)) * unit for side in size]

    class Pyramid:
        reader = ""
        levels = tuple(
            Level(n, *stored(f), *downsamples(stored(1), stored(f)), tile, tile) for n, f in enumerate(factors)
        )

    place_levels(Pyramid, factors if is_stated else [None] * len(factors))
    for level in Pyramid.levels:
        assert abs(size[0] / level.downsample_x - size[0] / factors[level.index]) < 3  # Sizes are rounded.
    assert len(Pyramid.levels) == len(factors) or not (is_stated or padded == "none")


def ycbcr(pixels):
    return np.asarray(Image.fromarray(pixels).convert("YCbCr"))


def bare_jpeg(tile):
    """The samples are stored as they are, and no segment says what they mean."""
    stream = imagecodecs.jpeg8_encode(tile, 95, colorspace="YCbCr", outcolorspace="YCbCr", subsampling="444")
    return stream[:2] + stream[4 + int.from_bytes(stream[4:6]) :]


def bare_jpeg2000(tile):
    return imagecodecs.jpeg2k_encode(tile, codecformat="j2k", mct=False)


def write_labelled(path, samples, encode, compression, label):
    tiles = (encode(tile) for tile in vendor.tiles_of(samples).values())
    write_tiff(path, tiles, shape=samples.shape, dtype="uint8", tile=(SIDE, SIDE), compression="zlib")
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        tiff.pages.first.tags["Compression"].overwrite(compression)
        tiff.pages.first.tags["PhotometricInterpretation"].overwrite(tifffile.PHOTOMETRIC[label])
    return path


@pytest.mark.parametrize(
    ("is_ycbcr", "encode", "compression", "label", "width"),
    [
        (True, bare_jpeg, 7, "RGB", 384),
        (True, bare_jpeg, 7, "RGB", 256),
        (False, bare_jpeg, 7, "YCBCR", 384),
        (False, bare_jpeg, 7, "YCBCR", 256),
        (True, bare_jpeg2000, 33003, "RGB", 384),
        (True, bare_jpeg2000, 33004, "RGB", 384),
        (True, bare_jpeg2000, 34712, "YCBCR", 384),
        (False, bare_jpeg2000, 33005, "YCBCR", 384),
        (False, imagecodecs.jpegxr_encode, 22610, "YCBCR", 384),
    ],
)
def test_a_tiff_is_read_in_its_true_colours_whatever_its_label(
    tmp_path, tissue, is_ycbcr, encode, compression, label, width
):
    pixels = on_glass(tissue, width, 256)
    path = write_labelled(tmp_path / "a.tif", ycbcr(pixels) if is_ycbcr else pixels, encode, compression, label)
    assert_shows(path, pixels, (1, 2))


@pytest.mark.parametrize(("codec", "label"), [("jpeg", "RGB"), ("jpeg2000", "YBR_ICT"), ("jpeg-ls", "RGB")])
def test_a_dicom_of_ycbcr_is_read_in_its_true_colours_whatever_its_label(tmp_path, tissue, codec, label):
    pixels = on_glass(tissue, 384, 256)
    samples = pixels if codec == "jpeg" else ycbcr(pixels)
    path = vendor.write_dicom(tmp_path / "a.dcm", [samples], 1, codec, PhotometricInterpretation=label)
    assert_shows(path, pixels, [1], tolerance=6)


def test_colours_that_cannot_be_put_right_are_refused_with_the_cause(tmp_path, tissue, monkeypatch):
    monkeypatch.setitem(vendor.CODECS, "jpeg", (uid.JPEGBaseline8Bit, bare_jpeg))
    with pytest.raises(SlideError, match="hold RGB but are labelled YCbCr"):
        open_slide(vendor.write_dicom(tmp_path / "a.dcm", [on_glass(tissue, 384, 256)], 1, "jpeg"))
