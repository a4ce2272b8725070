"""Which files are slides, and when two are the same."""

import hashlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from napari_mvh.files import home_folder
from napari_mvh.results.review import Review
from napari_mvh.results.store.review_store import ReviewStore
from napari_mvh.slides.files import keys
from napari_mvh.slides.files.discovery import search
from napari_mvh.slides.files.keys import checksum, slide_key_of
from napari_mvh.workflows.inputs.gathering import gather, gather_slides
from tests.helpers import write_review

MEGABYTE = 1 << 20


def canvas(path, mark, size=40 * MEGABYTE, *, noisy=False):
    """A file with one byte of its own, which lies between the places that are sampled."""
    content = bytearray(np.random.default_rng(0).bytes(size) if noisy else b"\xff" * size)
    content[size // 64] = mark
    path.write_bytes(content)
    os.utime(path, (1e9, 1e9))
    return path


@pytest.fixture
def whole_readings(monkeypatch):
    readings, read = [], keys.quick_digest
    monkeypatch.setattr(keys, "quick_digest", lambda files: readings.append(files) or read(files))
    monkeypatch.setattr(keys, "_SETTLED_AFTER_NS", 0)
    return readings


@pytest.mark.parametrize(("size", "noisy"), [(8 * MEGABYTE, True), (40 * MEGABYTE, False)])
def test_slides_that_differ_between_the_samples_have_their_own_keys(tmp_path, size, noisy):
    one, other = (canvas(tmp_path / f"{mark}.tif", mark, size, noisy=noisy) for mark in (1, 2))
    assert slide_key_of(one) != slide_key_of(other)
    assert slide_key_of(one) == slide_key_of(Path(shutil.copy(one, tmp_path / "copy.tif")))


def test_a_large_slide_is_read_whole_once_and_never_to_be_opened(tmp_path, whole_readings):
    slide = canvas(tmp_path / "a.svs", 1, noisy=True)
    slide_key_of(slide)
    assert whole_readings == []
    before = checksum(slide)
    keys._checksums.clear()  # as in another process
    assert (checksum(slide), len(whole_readings)) == (before, 1)
    assert checksum(slide.rename(tmp_path / "b.svs")) == before
    assert checksum(canvas(tmp_path / "b.svs", 2, noisy=True)) != before


def test_a_review_under_the_first_releases_key_is_still_found(tmp_path):
    content = canvas(slide := tmp_path / "a.tif", 1, 3 * MEGABYTE).read_bytes()
    starts = ((len(content) - 65536) * step // 32 for step in range(33))
    old_key = hashlib.sha256(str(len(content)).encode() + b"".join(content[s : s + 65536] for s in starts)).hexdigest()[
        :32
    ]
    write_review(home_folder() / "cases" / old_key, Review(mpp=0.3), old_key)
    assert slide_key_of(slide) != old_key
    assert ReviewStore(slide_key_of(slide)).read().mpp == 0.3


def test_a_folder_run_takes_only_slides_and_says_what_it_skipped(tmp_path):
    slides = ["a.svs", "b.kfb", "c.vms", "macrometastasis.tif", "photo.jpg", "sub/tumor_001.tif"]
    skipped = [
        *("a.kfb", "a.png", "a_thumbnail.jpg", "a heatmap.ome.tif", "sub/tumor_001_mask.tif", "thumbnails/x.jpg"),
        *("d.svs.crdownload", "e.zip", "stamp/f.jpg"),
    ]
    silent = ["c.jpg", "c_map.jpg", "notes.txt", "._a.svs", "old/a/heatmap.ome.tif", "old/a/analysis.npz", "stamp/f.h5"]
    for name in (*slides, *skipped, *silent, "lost/Slidedat.ini", "a ROIs/crops.csv", "a ROIs/1.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    notes = []
    assert sorted(gather([tmp_path], notes=notes).values()) == sorted(tmp_path / name for name in slides)
    listed = [name for note in notes for name in note.partition("): ")[2].removesuffix(".").split(", ")]
    assert sorted(listed) == sorted([*skipped, "lost"])
    assert list(gather_slides([tmp_path / "stamp"], features_too=True)) == ["f"]


def test_a_list_gives_its_paths_as_they_are_written(tmp_path):
    names = ["two  spaces.svs", "e\u0301.svs", "no\xa0break, comma.svs"]
    (listing := tmp_path / "list.csv").write_text("path\n" + "".join(f'"{name}"\n' for name in names), encoding="utf-8")
    assert list(gather([listing]).values()) == [tmp_path / name for name in names]


@pytest.mark.parametrize("name", ["A2.svs.tmp", "A2.tif.bz2", "A2.ndpi.lnk"])
def test_a_slide_behind_another_suffix_is_listed_as_skipped(tmp_path, name):
    (tmp_path / name).write_bytes(b"II*\0")
    assert list(search(tmp_path).skipped.values()) == [[tmp_path / name]]
