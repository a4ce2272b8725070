"""Slides that have tripped other tools, each built here with its right answer known."""

import multiprocessing
import os
import shutil
import sys

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image, ImageFilter

import napari_mvh
from napari_mvh.slides.colour import to_srgb
from napari_mvh.slides.phantom import draw_phantom
from napari_mvh.slides.readers.source import Box
from napari_mvh.workflows.info import slide_info
from tests.helpers import write_tiff
from tests.slides.profiles import SWAPS_RED_AND_BLUE

APERIO = "Aperio Image Library v12\r\n512x384 (256x256)|AppMag = 20|MPP = 0.243"


@pytest.fixture(scope="module")
def tissue():
    return draw_phantom(1, 640, 448, [(300, 200, 90)], fill=True).pixels


def whole(path, shrink=1):
    with napari_mvh.open_slide(path) as slide:
        return slide.read(Box(0, 0, slide.width, slide.height), slide.width // shrink, slide.height // shrink)


@pytest.mark.parametrize("tiled", [True, False], ids=["tiled", "stripped"])
@pytest.mark.parametrize("compression", ["jpeg", "jpeg2000", "lzw", "deflate"])
def test_every_codec_gives_the_picture_and_what_openslide_gives(compression, tiled, tissue, tmp_path):
    options = {"tile": None, "rowsperstrip": 48} if not tiled else {}
    path = write_tiff(tmp_path / "a b é.tif", tissue, compression=compression, **options)
    ours = whole(path).astype(int)
    assert np.abs(ours - tissue).mean() <= (4 if compression == "jpeg" else 0)
    if tiled and compression != "jpeg2000":  # the others are not OpenSlide's
        with openslide.OpenSlide(path) as slide:
            assert np.abs(ours - np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]).mean() < 0.5


@pytest.mark.parametrize("planar", [False, True])
def test_an_ome_pyramid_with_mixed_units(planar, tissue, tmp_path):
    sizes = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5, "PhysicalSizeYUnit": "µm"}
    options = {"photometric": "rgb", "tile": (64, 64), "planarconfig": "separate" if planar else "contig"}
    levels = [np.moveaxis(level, 2, 0) if planar else level for level in (tissue, tissue[::4, ::4])]
    with tifffile.TiffWriter(tmp_path / "a.ome.tif", ome=True) as tiff:
        tiff.write(levels[0], subifds=1, metadata=sizes, **options)
        tiff.write(levels[1], subfiletype=1, **options)
    facts = slide_info(tmp_path / "a.ome.tif")
    assert (facts["mpp"], facts["mpp_y"], facts["mpp_source"]) == (0.25, 0.5, "OME metadata")
    assert np.array_equal(whole(tmp_path / "a.ome.tif"), tissue)
    assert np.array_equal(whole(tmp_path / "a.ome.tif", 4), tissue[::4, ::4])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_description_with_umlauts_keeps_its_pixel_size_which_outranks_the_objective(encoding, tissue, tmp_path):
    path = write_tiff(tmp_path / "a.svs", tissue, None, description=f"{APERIO}|User = Jürgen".encode(encoding))
    facts = slide_info(path)
    assert (facts["mpp"], facts["mpp_source"]) == (0.243, "scanner's description")


def test_aperios_ycbcr_jpeg_2000_is_converted_once(tmp_path):
    ycbcr = np.asarray(Image.new("RGB", (256, 256), (200, 100, 160)).convert("YCbCr"))
    tile = imagecodecs.jpeg2k_encode(ycbcr, codecformat="j2k", reversible=True, mct=False)
    options = {"shape": (256, 256, 3), "dtype": "uint8", "compression": 33003, "description": APERIO}
    assert np.abs(whole(write_tiff(tmp_path / "a.svs", iter([tile]), None, **options)) - [200, 100, 160]).max() <= 2


def test_openslide_can_be_asked_for_a_second_opinion(tissue, tmp_path, monkeypatch):
    path = write_tiff(tmp_path / "a.tif", tissue)
    monkeypatch.setenv("NAPARI_MVH_READER", "openslide")
    assert (slide_info(path)["reader"], slide_info(path)["mpp"]) == ("openslide", 0.5)
    assert np.array_equal(whole(path), tissue)


def test_a_profile_changes_no_stored_pixel_and_can_be_applied_for_display(tissue, tmp_path):
    path = write_tiff(tmp_path / "a.tif", tissue, iccprofile=SWAPS_RED_AND_BLUE)
    assert np.array_equal(whole(path), tissue)
    with napari_mvh.open_slide(path) as slide:
        assert np.abs(to_srgb(slide.icc_profile)(tissue).astype(int) - tissue[..., ::-1]).max() <= 1
    assert to_srgb(b"damaged") is None


def marked(width, height, full=(4099, 3001), marker=(3900, 2800, 96)):
    """White, with a black square near the far corner, as a level of this size shows it."""
    x, y, side = marker
    picture = Image.new("RGB", full, "white")
    picture.paste("black", (x, y, x + side, y + side))
    return np.asarray(picture.resize((width, height), Image.Resampling.BOX))


def marker_centre(path):
    with napari_mvh.open_slide(path) as slide:
        darkness = 255.0 - slide.read(Box(3800, 2720, 256, 256), 64, 64)[..., 0]
    return [(darkness.sum(axis) @ (np.arange(64) + 0.5)) / darkness.sum() * 4 for axis in (0, 1)] + np.array(
        [3800, 2720]
    )


@pytest.mark.parametrize("size", [(1024, 750), (1025, 751), (1100, 805)])
def test_a_level_of_uneven_scale_keeps_the_far_corner_in_place(size, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for reduced, level in enumerate((marked(4099, 3001), marked(*size))):
            tiff.write(level, tile=(256, 256), compression="deflate", subfiletype=reduced, metadata=None)
    assert marker_centre(tmp_path / "a.tif") == pytest.approx((3948, 2848), abs=4)  # one pixel of the level


def test_philips_padded_levels_take_their_scale_from_the_pixel_spacing(tmp_path):
    def spacing(mm):
        return f'<Attribute Name="DICOM_PIXEL_SPACING" PMSVR="IDoubleArray">"{mm}" "{mm}"</Attribute>'

    levels = "".join(
        f'<DataObject ObjectType="PixelDataRepresentation">{spacing(0.00025 * 4**n)}</DataObject>' for n in (0, 1)
    )
    description = (
        '<?xml version="1.0" encoding="UTF-8"?><DataObject ObjectType="DPUfsImport">'
        '<Attribute Name="PIM_DP_SCANNED_IMAGES"><Array><DataObject ObjectType="DPScannedImage">'
        f'<Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>{spacing(0.00025)}'
        f'<Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE"><Array>{levels}</Array></Attribute>'
        "</DataObject></Array></Attribute></DataObject>"
    )
    options = {"tile": (512, 512), "compression": "deflate", "software": "Philips DP v1.0", "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.tiff") as tiff:
        tiff.write(marked(4096, 3072, (4096, 3072)), description=description, **options)
        padded = np.pad(marked(1024, 768, (4096, 3072)), [(0, 256), (0, 0), (0, 0)], constant_values=255)
        tiff.write(padded, subfiletype=1, **options)
    assert slide_info(tmp_path / "a.tiff")["mpp"] == pytest.approx(0.25)
    assert marker_centre(tmp_path / "a.tiff") == pytest.approx((3948, 2848), abs=1)


def test_one_scene_at_40x_and_at_20x_gives_the_same_answer(tissue, tmp_path):
    fine = tissue.repeat(2, 0).repeat(2, 1)
    with tifffile.TiffWriter(tmp_path / "40x.tif") as tiff:
        options = {"tile": (256, 256), "resolutionunit": "CENTIMETER", "metadata": None}
        tiff.write(fine, resolution=(4e4, 4e4), **options)
        tiff.write(np.asarray(Image.fromarray(fine).reduce(4)), resolution=(1e4, 1e4), subfiletype=1, **options)
    paths = (tmp_path / "40x.tif", write_tiff(tmp_path / "20x.tif", tissue))
    at_40x, at_20x = (napari_mvh.analyse(path, "phantom") for path in paths)
    assert np.array_equal(at_40x.layout.coords, 2 * at_20x.layout.coords)
    np.testing.assert_allclose(at_40x.scores("tumour"), at_20x.scores("tumour"), atol=1e-4)


def test_a_mildly_blurred_slide_loses_no_tile_and_says_so(tissue, tmp_path):
    blurred = np.asarray(Image.fromarray(tissue).filter(ImageFilter.GaussianBlur(4)))
    sharp, soft = (
        napari_mvh.analyse(write_tiff(tmp_path / f"{n}.tif", p), "phantom") for n, p in enumerate([tissue, blurred])
    )
    assert soft.tiles_analysed >= 0.9 * sharp.tiles_analysed
    assert any("out of focus" in warning for warning in soft.warnings)


def test_openslide_reads_from_a_folder_in_any_script(data, tmp_path):
    folder = shutil.copytree(data / "slides/cmu-1-dicom", tmp_path / "lésions à voir 切片")
    assert np.array_equal(whole(folder, 8), whole(data / "slides/cmu-1-dicom", 8))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_processes_can_share_an_open_slide(tissue, tmp_path):
    def read_often(slide):
        for _ in range(20):
            slide.forget_chunks()
            if not np.array_equal(slide.read(Box(0, 0, 640, 448), 640, 448), tissue):
                os._exit(1)
        os._exit(0)

    with napari_mvh.open_slide(write_tiff(tmp_path / "a.tif", tissue, tile=(32, 32))) as slide:
        readers = [multiprocessing.get_context("fork").Process(target=read_often, args=[slide]) for _ in range(4)]
        for reader in readers:
            reader.start()
        for reader in readers:
            reader.join(60)
    assert [reader.exitcode for reader in readers] == [0] * 4
