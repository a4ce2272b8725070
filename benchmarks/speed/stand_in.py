"""An encoder that computes nothing, and waits as long as a GPU would. All processes queue for the one GPU."""

import fcntl
import os
import pickle
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
import xxhash

import napari_mvh
from napari_mvh.encoders import encoder
from napari_mvh.features.recipe import Execution, FeatureSpec
from napari_mvh.progress import Progress

RATE_VARIABLE = "STAND_IN_TILES_PER_S"
VIT_L_WIDTH = 1024
_CLOCK = struct.Struct("d")
_HOOK = """import sys
if "workers.child" in sys.orig_argv[-1]:
    from benchmarks.speed.stand_in import install
    install({folder!r})
"""


def key_of(tile: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(tile)


class StandIn:
    def __init__(self, folder: Path, batch_size: int, *, replays: bool) -> None:
        self._seconds = batch_size / float(os.environ[RATE_VARIABLE])  # a GPU's batches are padded to one size
        self._clock = os.open(folder / "busy-until", os.O_RDWR)
        self._answers = pickle.loads((folder / "answers").read_bytes()) if replays else None
        self._pinned = None
        self._noise = np.random.default_rng(0).normal(size=(batch_size, VIT_L_WIDTH)).astype(np.float32)

    def submit(self, tiles: np.ndarray) -> Callable[[], np.ndarray]:
        if self._pinned is None:
            self._pinned = np.empty((len(self._noise), *tiles.shape[1:]), np.uint8)
        self._pinned[: len(tiles)] = tiles
        fcntl.flock(self._clock, fcntl.LOCK_EX)
        end = max(time.monotonic(), *_CLOCK.unpack(os.pread(self._clock, _CLOCK.size, 0))) + self._seconds
        os.pwrite(self._clock, _CLOCK.pack(end), 0)
        fcntl.flock(self._clock, fcntl.LOCK_UN)

        def wait() -> np.ndarray:
            time.sleep(max(0, end - time.monotonic()))
            if self._answers is None:
                return self._noise[: len(tiles)].copy()
            return np.stack([self._answers[key_of(tile)] for tile in tiles])

        return wait


def install(folder: str) -> None:
    def load(_weights: Path, feature_spec: FeatureSpec, _device: object, execution: Execution, _code: bool) -> Iterator:
        yield Progress("Loading the stand-in")
        batch_size = min(encoder._MAX_BATCH_TILES, encoder._GPU_BATCH_PIXELS // feature_spec.crop_px**2)
        runner = StandIn(Path(folder), batch_size, replays=feature_spec.adapter is not None)
        return encoder.Encoder(feature_spec, execution, torch.device("meta"), runner, batch_size)

    encoder._load = load


def prepare(folder: Path, slide: Path) -> None:
    """Record what `lymph-node` makes of the slide's tiles, so that scoring and outlines have their real work.

    A process that has `folder` on its path then uses the stand-in.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "busy-until").write_bytes(_CLOCK.pack(0))
    (folder / "sitecustomize.py").write_text(_HOOK.format(folder=str(folder)))
    if (folder / "answers").exists():
        return
    answers, submit = {}, encoder.Encoder.submit

    def recording(self: encoder.Encoder, tiles: np.ndarray) -> Callable[[], np.ndarray]:
        features = submit(self, tiles)()
        answers.update(zip(map(key_of, tiles), features, strict=True))
        return lambda: features

    encoder.Encoder.submit = recording
    napari_mvh.analyse(slide, device="cpu")
    (folder / "answers").write_bytes(pickle.dumps(answers))
