"""Real processes that crash, hang or wait on cue, and ways to watch them."""

import os
import sys
import time

import psutil

from napari_mvh.progress import Progress
from napari_mvh.slides.phantom import draw_phantom
from tests.helpers import write_tiff

COMMAND = [sys.executable, "-m", "napari_mvh"]

# Python runs this at the start of any process that has its folder on the path.
_HOOKS = """
import faulthandler, os, pathlib, sys, time
if "workers.child" in sys.orig_argv[-1]:
    from napari_mvh.encoders.encoder import Encoder
    from napari_mvh.slides.chunks import Chunks

    HERE, decode, submit, slide, batches = pathlib.Path(__file__).parent, Chunks._decode, Encoder.submit, "", 0

    def decode_or_crash(self, *chunk):
        global slide
        slide = self._path.stem
        if slide == "crash":
            (faulthandler._read_null if sys.platform == 'win32' else faulthandler._sigsegv)()
        return decode(self, *chunk)

    def submit_or_stall(self, tiles):
        global batches
        if slide == "greedy":
            raise RuntimeError("out of memory")
        batches += slide == "stall"
        if batches == 4 and not (HERE / "stalled").exists():
            (HERE / "pid").write_text(str(os.getpid()))
            (HERE / "pid").rename(HERE / "stalled")
            time.sleep(600)
        with (HERE / "embedded").open("a") as log:
            print(slide, len(tiles), os.getpid(), id(self), file=log)
        return submit(self, tiles)

    Chunks._decode, Encoder.submit = decode_or_crash, submit_or_stall
"""


class Hooks:
    """In a worker, the slide "crash" segfaults, "greedy" runs out of memory, and "stall" waits once, part way."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(_HOOKS)
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    def stalled_process(self):
        wait_for((self.folder / "stalled").exists)
        return psutil.Process(int((self.folder / "stalled").read_text()))

    def batches(self):
        """Slide, tiles, process and encoder of each."""
        return [line.split() for line in (self.folder / "embedded").read_text().splitlines()]


def write_slides(folder, names, size=(512, 384)):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_tiff(folder / name, draw_phantom(seed, *size, [(250, 200, 90)] * (seed % 2), fill=True).pixels)
    return folder


def contents(folder):
    """Hidden files and empty folders too."""
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def visible_gpus():
    yield Progress("Looking")
    return os.environ["CUDA_VISIBLE_DEVICES"]
