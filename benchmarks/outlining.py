"""The outline tools' figures.

python -m benchmarks.outlining accuracy    the wand against the held-out half of the CAMELYON16 crops
python -m benchmarks.outlining speed       real clicks and keys in a real window; needs a display
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
import shapely

from benchmarks.folders import data_folder
from benchmarks.real_crops import crops, mask_of, pixels_in
from napari_mvh.regions.roi import COUNT_CLASS, Roi
from napari_mvh.regions.wand import PICTURE_PX, Wand
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.reduced import picture_of

CLICKS_PER_CROP, INSIDE_PX = 5, 20
POWERS = (1, 2, 5, 10, 20, 40)
PLACES = {
    "macrometastasis": [(2900, 3200), (1200, 800)],
    "occult-he": [(2410, 900), (1885, 3260)],
    "occult-cytokeratin": [(2280, 4470), (3130, 1650)],
}
"""Deposits, germinal centres and the stained cluster."""
MANY = 500


def accuracy() -> None:
    """Click at random well inside a deposit, and then drag straight across it as far as possible."""
    rng, scores = np.random.default_rng(0), []
    for crop in crops("held out"):
        slide, deposits = open_slide(crop), cv2.connectedComponents(mask_of(crop).view(np.uint8))[1]
        pixels, box = picture_of(slide, (0, 0, slide.width, slide.height), PICTURE_PX)
        inside = np.argwhere(cv2.distanceTransform((deposits > 0).view(np.uint8), cv2.DIST_L2, 3) > INSIDE_PX)[:, ::-1]
        for click in rng.choice(inside, CLICKS_PER_CROP) if len(inside) else ():
            truth = deposits == deposits[click[1], click[0]]
            ends = [
                end
                for end in rng.choice(inside, 200)
                if truth[tuple(np.linspace(click, end).astype(int).T[::-1])].all()
            ]
            end = max([click, *ends], key=lambda end: np.hypot(*(end - click)))
            wand = Wand(pixels, (0, 0), box.width / pixels.shape[1], slide.pixel_size[0], click)
            found = [pixels_in([wand.outline(np.array(stroke))], truth.shape) for stroke in ([click], [click, end])]
            scores.append([((truth & area).sum() / area.sum(), (truth & area).sum() / truth.sum()) for area in found])
    for name, (precision, recall) in zip(("A click", "One drag"), np.median(scores, axis=0), strict=True):
        print(
            f"{name}: {precision:.0%} of the outline is the deposit, and it covers {recall:.0%} ({len(scores)} tries)"
        )


def speed() -> None:
    from qtpy.QtCore import QPoint, Qt
    from qtpy.QtTest import QTest

    from benchmarks.speed.viewer import draw, pause
    from napari_mvh.gui.launch import reading_window

    viewer, panel = reading_window(None)
    viewer.window.resize(1366, 768)
    canvas, camera, current = viewer.window._qt_viewer.canvas.native, viewer.scene.camera, panel.current

    def until_drawn(action: Callable[[], object]) -> tuple[float, float]:
        """The seconds until the outcome is drawn, by the clock and as this thread's CPU time."""
        pause(500)
        start = np.array([time.perf_counter(), time.thread_time()])
        action()
        while not panel.findings.rois.is_drawn:
            pause(1)
        draw(viewer)
        return np.array([time.perf_counter(), time.thread_time()]) - start

    def click(offset: int = 0) -> None:
        QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=canvas.rect().center() + QPoint(offset, 0))

    def report(name: str, times: list) -> None:
        (clock, cpu), (most_clock, most_cpu) = np.median(times, axis=0), np.max(times, axis=0)
        print(f"{name}: {clock:.2f} s, at most {most_clock:.2f}; CPU {cpu:.2f} s, at most {most_cpu:.2f}", flush=True)

    times = {power: [] for power in POWERS}
    for name, places in PLACES.items():
        panel.open(data_folder() / f"atlas/nodes/{name}.tif")
        panel.findings.tools.pick_up("Wand")
        for place in places:
            for power in POWERS:
                camera.zoom, camera.center = power / 10, tuple(current.frame.to_world(np.array(place)))
                times[power].append(until_drawn(click))
                assert len(current.rois) == 1
                current.undo()
    for power, each in times.items():
        report(f"Wand at {power}×", each)

    marks = np.random.default_rng(0).uniform(1000, 3000, (MANY, 2)).round(2)
    current.change([], [Roi(shapely.MultiPoint(marks), COUNT_CLASS, state="accepted")])
    panel.findings.tools.pick_up("Count")
    report(f"Counting past {MANY} cells", [until_drawn(lambda n=n: click(20 * n)) for n in range(10)])
    assert len(current.review.counted_cells) == MANY + 10
    panel.findings.tools.put_down()
    cell = Roi(shapely.Point(), "tumour", source="model")
    current.change(current.rois, [replace(cell, outline=shapely.Point(mark).buffer(8, 4)) for mark in marks])
    until_drawn(lambda: panel.findings.step(1))
    report(f"Accepting one of {MANY} cells", [until_drawn(panel.findings.accept_button.click) for _ in range(10)])
    report("Turning the view", [until_drawn(panel.turning.right_button.click) for _ in range(4)])
    panel.findings.table.selectAll()
    report(f"Accepting all {MANY}", [until_drawn(panel.findings.accept_button.click)])
    current.wait_until_saved()
    viewer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["accuracy", "speed"])
    with tempfile.TemporaryDirectory() as home:
        os.environ["NAPARI_MVH_HOME"] = home
        {"accuracy": accuracy, "speed": speed}[parser.parse_args().job]()


if __name__ == "__main__":
    main()
