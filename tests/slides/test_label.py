"""The photograph of a slide's label, in each kind of file that can hold one."""

import numpy as np
import openslide
import pytest
import tifffile

from napari_mvh.slides import label
from napari_mvh.slides.label import read_label
from tests.helpers import write_tiff

SCAN = np.full((512, 512, 3), (230, 150, 200), np.uint8)
LABEL = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)


@pytest.mark.parametrize("name", ["cmu-1-small-region.svs", "cmu-1-dicom"])
def test_a_scanners_label(data, name):
    with openslide.OpenSlide(data / "slides/cmu-1-small-region.svs") as slide:
        truth = np.asarray(slide.associated_images["label"].convert("RGB"), float)
    assert np.abs(read_label(data / "slides" / name) - truth).mean() < 5  # The DICOM has it as a JPEG.


@pytest.mark.parametrize(
    ("finder", "name"), [("_in_dicom", "cmu-1-dicom"), ("_in_fastslide", "cmu-1-small-region.svs")]
)
def test_the_libraries_for_rarer_formats_give_the_same_label(data, monkeypatch, finder, name):
    truth = read_label(data / "slides" / name).astype(float)
    monkeypatch.setattr(label, "_FINDERS", [getattr(label, finder)])
    assert np.abs(read_label(data / "slides" / name) - truth).mean() < 3


@pytest.mark.parametrize("name", ["label image", "macro image"])
def test_a_photograph_among_the_images_of_an_ome_tiff(tmp_path, name):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif", ome=True) as file:
        file.write(SCAN, photometric="rgb", tile=(256, 256), metadata={"Name": "labelled scan"})
        file.write(LABEL, photometric="rgb", metadata={"Name": name})
    assert np.array_equal(read_label(tmp_path / "a.ome.tif"), LABEL)


def test_a_file_without_a_label_has_none(tmp_path):
    (tmp_path / "cut.svs").write_bytes(b"II*\0 cut short")
    files = (write_tiff(tmp_path / "a.tif", SCAN), tmp_path / "cut.svs", tmp_path / "gone.svs")
    assert list(map(read_label, files)) == [None] * 3
