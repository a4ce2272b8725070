"""How quickly a case is read, in a real window of 1366 by 768. Needs a display.

python -m benchmarks.worklist next    from Page Down until the next slide is drawn with its outlines
python -m benchmarks.worklist long    a folder of 2,000 analysed slides: opening it, and scrolling it
"""

import argparse
import os
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from qtpy.QtWidgets import QApplication

from benchmarks.folders import WORK, data_folder, made_slide
from benchmarks.speed.jobs import timed
from benchmarks.speed.viewer import draw, pause
from napari_mvh.gui.launch import reading_window
from napari_mvh.regions.roi import Roi
from napari_mvh.results.store.review_store import own_folder
from napari_mvh.results.store.snapshot import SNAPSHOT_FILE, load_snapshot, save_snapshot
from napari_mvh.results.store.window_store import WindowStore
from napari_mvh.slides.files.keys import slide_key_of

SLIDES, PER_CASE, SCROLLS = 2000, 5, 300
CROPS = (10678, 10672, 10683, 10690, 10072)


def window():
    viewer, panel = reading_window(None)
    viewer.window.resize(1366, 768)
    pause(1000)
    return viewer, panel


def until(condition) -> float:
    start = time.perf_counter()
    while not condition():
        QApplication.processEvents()
        time.sleep(0.001)
    return time.perf_counter() - start


def analysed(panel, folder: Path) -> None:
    panel.open(folder)
    until(lambda: panel.worklist.entries and all(entry.model for entry in panel.worklist.entries.values()))
    until(lambda: not panel.listing.job.busy)
    pause(3000)


def copy_of(slide: Path, path: Path, number: int) -> Path:
    """With bytes of its own at the end, so that it is another slide to the store."""
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(slide, path)
    with path.open("ab") as file:
        file.write(bytes(number + 1))
    return path


def store_copies(originals: list[Path], copies: list[Path]) -> None:
    """Give each copy its original's result, as if it had been analysed."""
    analyses = [load_snapshot(WindowStore(slide_key_of(slide)).folder / SNAPSHOT_FILE) for slide in originals]
    for number, copy in enumerate(copies):
        key = slide_key_of(copy)
        analysis = replace(analyses[number % len(analyses)], source=copy, slide_key=key)
        save_snapshot(analysis, own_folder(key) / SNAPSHOT_FILE)


def crops_in(folder: Path) -> list[Path]:
    return [copy_of(data_folder() / f"camelyon16/slides/{crop}.tif", folder / f"{crop}.tif", 0) for crop in CROPS]


def next_slide(work: Path) -> None:
    crops_in(work / "crops/case")
    for number in range(3):
        copy_of(made_slide("big"), work / f"gigapixel/case/{number}.svs", number)
    for name in ("crops", "gigapixel"):
        viewer, panel = window()
        analysed(panel, work / name)
        if name == "gigapixel":  # on which the model finds nothing
            discs = shapely.buffer(shapely.points(np.random.default_rng(0).uniform(25_000, 40_000, (30, 2))), 400)
            drawn = [Roi(disc, "tumour", state="accepted") for disc in discs]
            panel.worklist.edit(
                dict.fromkeys(panel.worklist.entries, lambda review, _, d=drawn: review.changing([], d))
            )
            pause(5000)

        def step(viewer=viewer, panel=panel) -> None:
            panel.listing.step(1)
            until(lambda: panel.findings.rois.is_drawn and panel.maps.settled and panel.findings.deposit.text())
            draw(viewer)

        times = []
        for _ in range(11):
            times.append(timed(step)[0])
            pause(1500)
        counts, (first, *later) = len(panel.current.rois), times
        print(f"{name}, {counts} ROIs: median {np.median(later):.2f} s, at most {max(later):.2f}; first {first:.2f}")
        viewer.close()


def long_list(work: Path) -> None:
    originals = crops_in(work / "crops")
    viewer, panel = window()
    analysed(panel, work / "crops")
    names = (f"H{number // PER_CASE:04}/{number % PER_CASE}.tif" for number in range(SLIDES))
    copies = [copy_of(originals[n % len(originals)], work / "ward" / name, n + 1) for n, name in enumerate(names)]
    store_copies(originals, copies)
    table = panel.listing.table

    def is_whole() -> bool:
        return len(table.rows) > SLIDES and all(row.case.stage for row in table.rows[:: SLIDES // 20])

    for turn in ("first", "later"):
        panel.open(work / "crops")
        until(lambda: len(table.rows) < SLIDES)
        pause(2000)
        panel.listing.job.cancel()
        listing = timed(lambda: (panel.open(work / "ward"), until(lambda: len(table.rows) > SLIDES), table.repaint()))[
            0
        ]
        filling = until(lambda: all(entry.model for entry in panel.worklist.entries.values()) and is_whole())
        print(f"{turn} opening: listed in {listing:.2f} s, with every result in {listing + filling:.2f} s", flush=True)
        bar = table.verticalScrollBar()
        frames = []
        for step in range(SCROLLS):  # while the slides are checked, and their thumbnails drawn
            frames.append(timed(lambda step=step, bar=bar: (bar.setValue(3 * step), QApplication.processEvents()))[0])
            time.sleep(0.016)
        low, high, most = 1000 * np.quantile(frames, (0.5, 0.99, 1))
        print(f"  a notch of scrolling: median {low:.0f} ms, 99% within {high:.0f}, at most {most:.0f}", flush=True)
    viewer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    jobs = {"next": next_slide, "long": long_list}
    parser.add_argument("job", choices=jobs)
    job = jobs[parser.parse_args().job]
    os.environ["NAPARI_MVH_CACHE"] = str(WORK / "review/cache")
    with tempfile.TemporaryDirectory(dir=WORK) as work:
        os.environ["NAPARI_MVH_HOME"] = f"{work}/home"
        job(Path(work))


if __name__ == "__main__":
    main()
