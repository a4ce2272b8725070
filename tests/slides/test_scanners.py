"""Scanners' formats, scenes and focal planes, on real tissue."""

import shutil

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageFilter

from napari_mvh import open_slide
from napari_mvh.errors import SlideError
from napari_mvh.slides.files import members
from napari_mvh.slides.files.discovery import find_slides
from napari_mvh.slides.readers.source import Box
from napari_mvh.workflows.info import slide_info
from tests.helpers import write_tiff
from tests.slides import vendor_files as vendor

MPP = 0.972
TILED = {"tile": (128, 128), "compression": "zlib"}
SIZE = {"PhysicalSizeX": MPP, "PhysicalSizeY": MPP}
LOSSY = 4


@pytest.fixture(scope="module")
def tumour(data):
    return tifffile.imread(data / "camelyon16/slides/10694.tif")


@pytest.fixture(scope="module")
def normal(data):
    return tifffile.imread(data / "camelyon16/slides/10699.tif")


def blurred(pixels, radius):
    return np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(radius)))


def assert_shows(path, *scenes, mpp=MPP, tolerance=0.0):
    """The slide holds just these scenes."""
    with open_slide(path) as slide:
        assert slide.mpp == (mpp and pytest.approx(mpp))
        assert [scene.box[2:] for scene in slide.scenes] == [pixels.shape[1::-1] for pixels in scenes]
        for scene, pixels in zip(slide.scenes, scenes, strict=True):
            assert np.abs(slide.read(scene.box, *scene.box[2:]).astype(int) - pixels).mean() <= tolerance
        return slide.notes


def write_pages(path, pages, **kind):
    with tifffile.TiffWriter(path, **kind) as tiff:
        for pixels, options in pages:
            tiff.write(pixels, **{"metadata": None} | options)
    return path


def ome(path, *images):
    pages = [(pixels, TILED | {"metadata": {"Name": name} | stated}) for name, pixels, stated in images]
    return write_pages(path / "a.ome.tif", pages, ome=True)


def test_zeiss_scenes_each_in_its_sharpest_plane(tmp_path, tumour, normal):
    scenes = [((-300, 50), [normal, blurred(normal, 1)]), ((700, 200), [blurred(tumour, 2), tumour])]
    notes = assert_shows(vendor.write_czi(tmp_path / "a.czi", scenes, MPP), normal, tumour)
    assert [note[:18] for note in notes[1:]] == ["Focal plane 1 of 2", "Focal plane 2 of 2"]


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_a_cameras_bits_are_found_where_the_file_does_not_state_them(tmp_path, tumour, bits):
    samples = tumour.astype(np.uint16) << (bits - 8)
    assert_shows(vendor.write_czi(tmp_path / "a.czi", [((0, 0), [samples])], MPP), tumour)
    assert_shows(ome(tmp_path, ("", samples, SIZE | {"SignificantBits": min(bits, 12)})), tumour)
    assert_shows(write_tiff(tmp_path / "a.tif", samples, MPP), tumour)


def test_olympus_scans_are_read_and_their_overview_is_not(tmp_path, tumour, normal):
    path = vendor.write_vsi(tmp_path / "a.vsi", {1: tumour[::2, ::2], 10001: normal, 10002: tumour})
    assert_shows(path, normal, tumour, mpp=None, tolerance=LOSSY)
    assert find_slides(tmp_path) == [path]
    (stack := tmp_path / "_a_/stack10002/frame_t.ets").write_bytes(stack.read_bytes()[:9000])
    with pytest.raises(SlideError, match="stack10002 that cannot be read"):
        open_slide(path)


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_ventanas_overlapping_tiles_are_joined(tmp_path, tumour, direction):
    shown = vendor.write_bif(tmp_path / "a.bif", tumour, MPP, direction=direction)
    assert_shows(tmp_path / "a.bif", shown, tolerance=LOSSY)


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_in_any_order_of_axes_and_colours(tmp_path, tumour, version):
    stack = np.stack([blurred(tumour, 2), tumour])[..., ::-1].transpose(3, 0, 1, 2)[None]
    options = {"axes": "tczyx", "labels": ("Blue", "Green", "Red"), "unit": "nanometer", "version": version}
    assert_shows(vendor.write_zarr(tmp_path / "a.zarr", stack, 972, **options), tumour)
    assert_shows(vendor.write_zarr(tmp_path / "b", tumour, MPP, axes="yxc", version=version), tumour)
    assert find_slides(tmp_path) == [tmp_path / "a.zarr", tmp_path / "b"]


def test_the_series_of_a_converted_zarr_are_scenes(tmp_path, tumour, normal):
    (store := tmp_path / "a.ome.zarr").mkdir()
    (store / ".zgroup").write_text('{"zarr_format": 2}')
    for number, pixels in enumerate((normal, tumour)):
        vendor.write_zarr(store / str(number), pixels.transpose(2, 0, 1), MPP)
    assert_shows(store, normal, tumour)


def test_dicom_in_jpeg_ls_and_with_focal_planes(tmp_path, tumour):
    assert_shows(vendor.write_dicom(tmp_path / "a/1.dcm", [tumour], MPP, "jpeg-ls"), tumour)
    stack = vendor.write_dicom(tmp_path / "b/1.dcm", [blurred(tumour, 2), blurred(tumour, 1), tumour], MPP, "jpeg")
    assert "plane 3 of 3" in assert_shows(stack.parent, tumour, tolerance=LOSSY)[0]


def test_each_header_in_a_flat_folder_of_dicom_is_read_a_few_times_only(tmp_path, tumour, monkeypatch):
    files = [vendor.write_dicom(tmp_path / f"IM{n:04}", [tumour[n : n + 128, :128]], MPP, "jpeg-ls") for n in range(12)]
    read, read_partial = [], pydicom.filereader.read_partial
    monkeypatch.setattr(
        pydicom.filereader, "read_partial", lambda *call, **more: read.append(1) or read_partial(*call, **more)
    )
    assert find_slides(tmp_path) == files
    for number, file in enumerate(files):
        assert_shows(file, tumour[number : number + 128, :128])
        assert members.files_of(file) == [file]
    assert len(read) < 6 * len(files)


def test_a_real_series_without_suffixes_is_found(tmp_path, data):
    for file in (data / "slides/cmu-1-dicom").iterdir():
        shutil.copy(file, tmp_path / file.stem)
    assert find_slides(tmp_path) == [tmp_path]
    assert slide_info(tmp_path)["width"] == 2220


def test_motics_pixel_size_and_levels_after_a_step_of_eight(tmp_path, tumour):
    pixels = np.tile(tumour, (2, 2, 1))
    described = TILED | {"description": "Motic V1.0.0 1024x1024 [512x512] JPEG/RGB Q = 75|AppMag = 40|MPP = 0.257290"}
    motic = write_pages(tmp_path / "a.svs", [(pixels[::step, ::step], described) for step in (1, 8, 16)])
    levels = [np.asarray(Image.fromarray(pixels).reduce(step)) for step in (1, 8, 16)]
    plain = write_pages(tmp_path / "a.tif", [(level, TILED) for level in levels])
    assert slide_info(motic)["mpp"] == 0.25729
    assert [[level["downsample"] for level in slide_info(path)["levels"]] for path in (motic, plain)] == [
        [1, 8, 16]
    ] * 2


def test_a_sparse_tiff_counts_from_its_scanned_area(tmp_path, tumour):
    tiles = vendor.tiles_of(np.pad(tumour, [(128, 0), (256, 0), (0, 0)]))
    stored = (tile.tobytes() if tile.any() else b"" for tile in tiles.values())
    path = write_tiff(tmp_path / "a.tif", stored, shape=(640, 768, 3), dtype="uint8", tile=(128, 128))
    with open_slide(path) as slide:
        assert (slide.bounds_origin, slide.read_patch(Box(0, 0, 768, 640), 768, 640).gaps) == ((256, 128), ())


@pytest.mark.parametrize("name", ["label", "Macro Image", "thumbnail", "overview", "case 7.czi - label image", ""])
@pytest.mark.parametrize(
    "stated", [{}, {"PhysicalSizeX": 16 * MPP, "PhysicalSizeY": 16 * MPP}], ids=["unsized", "coarse"]
)
def test_a_photograph_is_never_the_scan(tmp_path, tumour, normal, name, stated):
    notes = assert_shows(ome(tmp_path, (name, normal[:200], stated), ("", tumour, SIZE)), tumour)
    assert bool(notes) == (len(name.split()) not in (1, 2))


def test_a_file_of_photographs_alone_is_refused(tmp_path, normal):
    with pytest.raises(SlideError, match="only photographs"):
        open_slide(ome(tmp_path, ("macro image", normal, SIZE)))


def test_scenes_of_other_sizes_and_scales_are_all_there_and_copies_are_not(tmp_path, tumour, normal):
    coarse = {"PhysicalSizeX": 2 * MPP, "PhysicalSizeY": 2 * MPP}
    half = np.asarray(Image.fromarray(tumour).reduce(2))
    images = [("macrometastasis", tumour, SIZE), ("level 1", half, coarse), ("b", normal[:256, :256], SIZE)]
    assert_shows(ome(tmp_path, *images), tumour, normal[:256, :256])
    enlarged = np.asarray(Image.fromarray(normal[:128, :200]).resize((400, 256), Image.Resampling.BICUBIC))
    assert_shows(
        ome(tmp_path, ("20x", normal[:128, :200], coarse), ("40x", tumour, SIZE)), tumour, enlarged, tolerance=LOSSY
    )


def test_the_pages_of_a_plain_tiff_are_scenes_or_planes_by_what_they_show(tmp_path, tumour, normal):
    sized = TILED | {"resolution": (1e4 / MPP,) * 2, "resolutionunit": "CENTIMETER"}
    pages = [(pixels, sized) for pixels in (blurred(normal, 2), normal, tumour, tumour[::-1][:256, :256])]
    assert_shows(write_pages(tmp_path / "a.tif", pages), normal, tumour, tumour[::-1][:256, :256])


@pytest.mark.parametrize(
    ("channels", "order"),
    [
        ({"Name": ["B", "G", "R"]}, [2, 1, 0]),
        ({"Name": ["Channel 1", "Channel 2", "Channel 3"], "Color": [16711935, -16776961, 65535]}, [1, 0, 2]),
        ({}, [0, 1, 2]),
        ({"Name": ["TL Brightfield"] * 3, "Fluor": ["TL Brightfield"] * 3}, [0, 1, 2]),
        ({"IlluminationType": ["Transmitted"] * 3, "ExcitationWavelength": [550] * 3}, [0, 1, 2]),
    ],
)
def test_three_channels_are_put_in_the_order_of_their_colours(tmp_path, tumour, channels, order):
    stack = np.stack([blurred(tumour, 2), tumour])[..., order].transpose(0, 3, 1, 2)
    described = {"axes": "ZCYX", **SIZE, **({"Channel": channels} if channels else {})}
    assert_shows(write_tiff(tmp_path / "a.ome.tif", stack, photometric="minisblack", metadata=described), tumour)


@pytest.mark.parametrize(
    ("names", "is_dark"), [(["DAPI", "FITC", "Texas Red"], False), (["Red", "Green", "Blue"], True)]
)
def test_three_dyes_are_still_refused(tmp_path, tumour, names, is_dark):
    planes = ((255 - tumour) // 3 if is_dark else tumour).transpose(2, 0, 1)
    described = {"axes": "CYX", "Channel": {"Name": names}}
    tiff = write_tiff(tmp_path / "a.ome.tif", planes, photometric="minisblack", metadata=described)
    for path in (tiff, vendor.write_zarr(tmp_path / "a.zarr", planes, MPP, labels=names)):
        with pytest.raises(SlideError, match="not a brightfield slide"):
            open_slide(path)


@pytest.mark.parametrize("labels", [(), ("Red", "Green", "Blue", "Alpha")])
def test_a_fourth_channel_is_opacity_unless_the_slide_is_dark(tmp_path, tumour, labels):
    rgba = np.dstack([tumour, np.full((512, 512), 255, np.uint8)])[:256, :256].transpose(2, 0, 1)
    rgba[:, :10] = 0
    shown = np.vstack([np.full((10, 256, 3), 255), tumour[10:256, :256]])
    assert_shows(vendor.write_zarr(tmp_path / "a.zarr", rgba, MPP, labels=labels, steps=[1]), shown)
    with pytest.raises(SlideError, match="not a brightfield slide"):
        open_slide(vendor.write_zarr(tmp_path / "b.zarr", 1 + (255 - rgba) // 3, MPP, labels=labels, steps=[1]))


def test_sound_files_that_cannot_be_read_are_not_called_damaged(tmp_path, tumour):
    with tifffile.TiffFile(write_tiff(tmp_path / "codec.tif", tumour), mode="r+b") as tiff:
        tiff.pages.first.tags["Compression"].overwrite(32895)
    radiograph = pydicom.dcmread(vendor.write_dicom(tmp_path / "ct.dcm", [tumour[:128, :128]], MPP))
    radiograph.SOPClassUID = pydicom.uid.CTImageStorage
    radiograph.save_as(tmp_path / "ct.dcm")
    write_tiff(tmp_path / "float.tif", tumour.astype(np.float32))
    (tmp_path / "a.sdpc").write_bytes(b"SQ1.1.9")
    for path in find_slides(tmp_path):
        with pytest.raises(SlideError, match="not supported") as refusal:
            open_slide(path)
        assert "damaged" not in str(refusal.value).removeprefix(str(path))
