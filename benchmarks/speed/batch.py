"""A batch of gigapixel slides, as the command line runs it. Only the child processes load torch."""

import math
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py

import napari_mvh
from benchmarks.folders import WORK, made_slide
from benchmarks.speed.jobs import serve, timed
from napari_mvh.progress import finish
from napari_mvh.results.store.snapshot import load_snapshot
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.tiles import reading_order, supply_tiles
from napari_mvh.slides.tissue.finder import find_tissue
from napari_mvh.workflows.batch import slide_queue

SLIDES = 20
SLIDES_IN_TURN = 4
"""One after another, each takes the same time."""
STAND_IN = WORK / "speed" / "stand-in"


def copies(slide: Path) -> list[Path]:
    """Copies that differ in their last bytes, so that no cache takes one for another."""
    folder = WORK / f"{slide.stem}-copies"
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(SLIDES):
        if not (copy := folder / f"{number:02}.svs").exists():
            with shutil.copyfile(slide, copy.with_suffix(".part")).open("ab") as file:
                file.write(f"copy {number}".encode())
            copy.with_suffix(".part").rename(copy)
    return sorted(folder.glob("*.svs"))


def rates(run: Callable[[Path], object], outputs: str, tiles_in: Callable[[Path], int]) -> dict:
    """Tiles a second over the whole run, and from the end of the first slide, which pays for starting."""
    with tempfile.TemporaryDirectory() as out:
        seconds, _ = timed(lambda: run(Path(out)))
        end = time.time()
        files = list(Path(out).glob(outputs))
        tiles = tiles_in(files[0])
        once_started = end - min(file.stat().st_mtime for file in files)
    return {
        "run_s": seconds,
        "per_s": len(files) * tiles / seconds,
        "started_per_s": (len(files) - 1) * tiles / once_started,
    }


def embedding(slides: list[Path], **options: object) -> dict:
    def tiles_in(file: Path) -> int:
        with h5py.File(file) as features:
            return len(features["coords"])

    return rates(lambda out: napari_mvh.embed(slides, out, **options), "*.h5", tiles_in)


def analysing(slides: list[Path], **options: object) -> dict:
    def tiles_in(file: Path) -> int:
        return load_snapshot(file).tiles_analysed

    return rates(lambda out: napari_mvh.analyse_many(slides, out, **options), "*/analysis.npz", tiles_in)


def record() -> dict:
    from benchmarks.speed.stand_in import prepare

    prepare(STAND_IN, made_slide("big"))
    return {}


def simulated(encoder: str, tiles_per_s: str, how: str = "side by side") -> dict:
    """The ViT-L's stand-in takes the place of a ResNet-18 that has the same tiles."""
    slides = copies(made_slide("big"))
    os.environ["STAND_IN_TILES_PER_S"] = tiles_per_s
    sys.path.insert(0, str(STAND_IN))
    if how == "in turn":
        slide_queue.SECONDS_WORTH_MORE_WORKERS = math.inf
        slides = slides[:SLIDES_IN_TURN]
    if encoder == "lymph-node":
        return analysing(slides, device="cpu")
    return embedding(slides, encoder="timm/resnet18.a1_in1k", device="cpu")


def decoding(tile_px: str, tile_mpp: str) -> dict:
    """All that the cores can supply when they do nothing else."""
    with napari_mvh.open_slide(made_slide("big")) as slide:
        grid = TileGrid.covering(slide, int(tile_px) * float(tile_mpp))
        cells = finish(find_tissue(slide, grid)).tiles(0.2)
        cells = cells[reading_order(slide, grid, cells, int(tile_px))]

        def supply() -> int:
            return sum(len(b.pixels) for b in supply_tiles(slide, grid, cells, int(tile_px), 128, in_processes=True))

        supply()
        seconds, tiles = timed(supply)
    return {"per_s": tiles / seconds}


if __name__ == "__main__":
    serve(record, simulated, decoding)
