"""The samples: a phantom and a small case that are drawn here, and a real lymph node that is downloaded on request."""

import hashlib
import threading
import urllib.request
from functools import partial
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urljoin

from napari_mvh.errors import MvhError, StorageError
from napari_mvh.files import cache_folder, replacing, sweep_parts
from napari_mvh.models.catalogue import DEFAULT_MODEL
from napari_mvh.progress import Notice, Progress, Steps, in_background
from napari_mvh.regions.formats.geojson import write_geojson
from napari_mvh.regions.roi import Roi
from napari_mvh.results.wording import file_size
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.phantom import PHANTOM_MPP, draw_node, draw_phantom, write_pyramid

_CAMELYON16 = "https://camelyon-dataset.s3.us-west-2.amazonaws.com/CAMELYON16"
LYMPH_NODE_URL = f"{_CAMELYON16}/images/test_001.tif"
CHECKSUM_LISTS = {LYMPH_NODE_URL: f"{_CAMELYON16}/checksums.md5"}
"""For each slide that can be downloaded, the address of its publisher's list of checksums, in md5sum's format."""
LYMPH_NODE_CREDIT = "Slide test_001 of the CAMELYON16 challenge (public domain, CC0)."
PHANTOM_NAME = "synthetic-phantom"
_PHANTOM_SEED = 11
_TIMEOUT_SECONDS = 30
FIRST_SAMPLE_SLIDE = "Synthetic/Synthetic_A1_HE"
SAMPLE_DEPOSITS = ((1400, 1250, 330), (2750, 1800, 150))
"""A micrometastasis and a smaller deposit, as discs in pixels."""
_SAMPLE_CASE = {
    FIRST_SAMPLE_SLIDE: partial(draw_node, 1, SAMPLE_DEPOSITS),
    "Synthetic/Synthetic_A1_CK": partial(draw_node, 1, SAMPLE_DEPOSITS, cytokeratin=True),
    "Synthetic/Synthetic_A2_HE": partial(draw_node, 2),
}


def phantom_sample(folder: Path | None = None) -> Path:
    """Return the phantom slide, and draw it first if necessary. Its true outlines are written beside it."""
    path = (folder or cache_folder() / "samples") / f"{PHANTOM_NAME}.tif"
    if not path.exists():
        phantom = draw_phantom(_PHANTOM_SEED)
        write_geojson(path.with_suffix(".geojson"), [Roi(nest, "tumour") for nest in phantom.nests], (PHANTOM_MPP,) * 2)
        write_pyramid(path, phantom.pixels)
    return path


def sample_case() -> Steps[Path]:
    """Return the folder of a case of two synthetic nodes, and first draw any slide that it lacks.

    The default model and `cytokeratin` analyse it as they would a real case, and neither needs a download.
    """
    folder = _sample_case_folder()
    for done, (name, draw) in enumerate(_SAMPLE_CASE.items()):
        if not (path := folder / f"{name}.tif").exists():
            yield Progress("Drawing the sample's slides", done, len(_SAMPLE_CASE))
            write_pyramid(path, draw().pixels)
    return folder


def model_for_sample(path: Path) -> str | None:
    """Name the model for a synthetic sample's slide or folder. Return None for any other."""
    if path.stem == PHANTOM_NAME:
        return "phantom"
    return DEFAULT_MODEL if path.absolute().is_relative_to(_sample_case_folder()) else None


def _sample_case_folder() -> Path:
    return cache_folder().absolute() / "samples" / "case"


def lymph_node_path() -> Path:
    return cache_folder() / "samples" / "camelyon16-test_001.tif"


def lymph_node_sample() -> Steps[Path]:
    """Return the real slide, and download it first if necessary."""
    path = lymph_node_path()
    if not path.exists():
        size = file_size((yield from download_size(LYMPH_NODE_URL)))
        yield Notice(f"Downloading the slide ({size}) to {path}, where it is kept.")
        yield from download_slide(LYMPH_NODE_URL, path)
    return path


def download_size(url: str) -> Steps[int | None]:
    """Return the size in bytes that the server states for a file, or None if it states none."""

    def ask() -> int | None:
        with urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), timeout=_TIMEOUT_SECONDS) as reply:
            return int(reply.headers.get("Content-Length", 0)) or None

    try:
        return (yield from in_background(ask, lambda: Progress("Asking for the file's size")))
    except (OSError, ValueError, HTTPException) as error:
        raise StorageError(f"cannot be reached ({error}). Check the connection.", url) from error


def download_slide(url: str, path: Path) -> Steps[Path]:
    """Download a slide. `path` appears only once the whole file has arrived, matches its checksum and opens."""
    status = Progress("Downloading")
    cancelled = threading.Event()
    sweep_parts(path.parent)  # An interrupted download can leave a gigabyte behind.

    def fetch(target: Path) -> None:
        nonlocal status
        expected = _published_md5(url) if url in CHECKSUM_LISTS else None
        md5 = hashlib.md5(usedforsecurity=False)  # Without the flag, a computer in FIPS mode refuses MD5.
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as reply, target.open("wb") as file:
            size = int(reply.headers.get("Content-Length", 0))
            while not cancelled.is_set() and (block := reply.read(1 << 16)):
                md5.update(block)
                file.write(block)
                status = Progress(status.stage, file.tell(), size)
        if cancelled.is_set() or status.done < size:
            raise ValueError("the connection ended early")
        if expected not in (None, md5.hexdigest()):
            raise ValueError("it does not match its publisher's checksum")
        open_slide(target).close()

    def fetch_whole() -> Path:
        with replacing(path) as temporary:
            try:
                fetch(temporary)
            except (OSError, ValueError, HTTPException, MvhError) as error:
                raise StorageError(f"could not be downloaded whole ({error}). Try again.", url) from error
        return path

    try:
        return (yield from in_background(fetch_whole, lambda: status))
    finally:
        cancelled.set()


def _published_md5(url: str) -> str:
    list_url = CHECKSUM_LISTS[url]
    with urllib.request.urlopen(list_url, timeout=_TIMEOUT_SECONDS) as reply:
        lines: list[str] = reply.read().decode().splitlines()
    for line in lines:
        checksum, _, name = line.partition(" ")
        if urljoin(list_url, name.strip(" *")) == url:  # Names are relative, and * marks a binary file.
            return checksum
    raise ValueError(f"{list_url} has no checksum for it")
