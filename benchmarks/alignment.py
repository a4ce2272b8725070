"""How well, and how fast, sections line up, and whether unrelated slides are refused.

    python -m benchmarks.alignment [pairs] [pieces] [unrelated]

alignment_landmarks.json holds (x, y) on the H&E and then on the immunostain, in each file's pixels. They are
model-labelled, from looking at the pictures before any alignment was run. The liver's two levels are so far apart that
they share no structure, so its landmarks are only features of the outline, and are themselves about 200 µm off.
"""

import itertools
import json
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import tifffile

from benchmarks.folders import data_folder
from napari_mvh.errors import AlignmentError
from napari_mvh.progress import finish
from napari_mvh.slides.alignment.alignment import Trust
from napari_mvh.slides.alignment.matching import align_slides
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.reduced import picture_of

LANDMARKS = json.loads(Path(__file__).with_name("alignment_landmarks.json").read_text())
GLASS = (243, 243, 243)
COPY_MPP = 4.0
BENIGN_NODES = ((2298, 766, 4852, 2639), (8513, 2383, 10982, 4767), (1362, 6470, 3064, 8769), (4171, 6385, 5959, 8258))
CUT_ROUND = ("tumour-free/spleen", "tumour-free/pale-lymphoid", "tumour-free/scar", "nodes/macrometastasis")


def atlas(name: str) -> Path:
    return data_folder() / f"atlas/{name}.tif"


def read(name: str, bounds: tuple[int, ...] | None = None) -> tuple[np.ndarray, float]:
    """Return a picture at COPY_MPP, and its pixels for each of the slide's."""
    with open_slide(atlas(name)) as slide:
        pixels, box = picture_of(slide, bounds or (0, 0, slide.width, slide.height), 5000)
        scale = slide.mpp / COPY_MPP
    shrink = scale * box.width / pixels.shape[1]
    return cv2.resize(pixels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA), scale


def write(path: Path, pixels: np.ndarray, mpp: float = COPY_MPP) -> Path:
    tifffile.imwrite(path, pixels, tile=(256, 256), resolution=(1e4 / mpp,) * 2, resolutionunit="CENTIMETER")
    return path


def turned(pixels: np.ndarray, angle: float, *, mirrored: bool, fill: int = GLASS[0]) -> tuple[np.ndarray, np.ndarray]:
    """Return the turned picture, and the 2 x 3 matrix that takes points to it."""
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * (-1 if mirrored else 1, 1)
    corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * pixels.shape[1::-1] @ linear.T
    matrix = np.c_[linear, -corners.min(0)]
    return cv2.warpAffine(pixels, matrix, np.ptp(corners, axis=0).astype(int).tolist(), borderValue=(fill,) * 3), matrix


def measure(source: Path, target: Path, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return each landmark's error in µm and its trust, and the CPU seconds for opening and aligning the slides."""
    began = time.process_time()
    with open_slide(source) as first, open_slide(target) as second:
        try:
            alignment = finish(align_slides(first, second))
        except AlignmentError:
            return np.full(len(starts), np.inf), np.zeros(len(starts), int), time.process_time() - began
        seconds = time.process_time() - began
        placed = [alignment.place(start[None]) for start in starts]
        found = np.array([place.carry(start[None])[0] for place, start in zip(placed, starts, strict=True)])
        return np.linalg.norm(found - ends, axis=1) * second.mpp, np.array([place.trust for place in placed]), seconds


def show(title: str, runs: list[tuple[np.ndarray, np.ndarray, float]]) -> None:
    medians = [np.median(errors) for errors, _, _ in runs]
    errors, trusts = (np.concatenate([run[column] for run in runs]) for column in (0, 1))
    sure = errors[trusts == Trust.SURE]
    print(
        f"{title}: {len(runs)} runs, median error {min(medians):.0f} to {max(medians):.0f} µm;",
        f"{len(sure)} of {len(errors)} landmarks sure, the worst of them {sure.max(initial=0):.0f} µm off;",
        f"{np.sum(trusts == Trust.UNMATCHED)} unmatched; up to {max(run[2] for run in runs):.1f} s",
        flush=True,
    )


def pairs(folder: Path, rng: np.random.Generator) -> None:
    """Each pair in both directions: as it is, turned and mirrored at random, and with a pixel size that is 20% off."""
    for names, marks in LANDMARKS.items():
        sides = list(zip(names.split(), np.split(np.array(marks, float), 2, axis=1), strict=True))
        runs: dict[str, list] = {"as scanned": [], "turned": [], "wrong pixel size": []}
        for (source, starts), (target, ends) in (sides, sides[::-1]):
            runs["as scanned"].append(measure(atlas(source), atlas(target), starts, ends))
            pixels, scale = read(target)
            for index, stated in enumerate((1, 1, 1, 1, 1.2, 1 / 1.2)):
                fill = 255 if index < 2 else GLASS[0]
                copy, matrix = turned(pixels, rng.uniform(0, 2 * np.pi), mirrored=bool(index % 2), fill=fill)
                path = write(folder / "turned.tif", copy, COPY_MPP * stated)
                run = measure(atlas(source), path, starts, ends * scale @ matrix[:, :2].T + matrix[:, 2])
                runs["turned" if stated == 1 else "wrong pixel size"].append(run)
        for kind, found in runs.items():
            show(f"{names}, {kind}", found)


def pieces(folder: Path, rng: np.random.Generator) -> None:
    """Put the H&Es on one slide and the immunostains on another, each turned its own way, and leave one out."""
    for missing in range(len(LANDMARKS)):
        slides, points = [], []
        for side in (0, 1):
            canvas, placed, left = np.full((4000, 10000, 3), GLASS, np.uint8), {}, 0
            for index in rng.permutation(len(LANDMARKS)):
                names, marks = list(LANDMARKS.items())[index]
                pixels, scale = read(names.split()[side])
                pixels = (pixels * (GLASS[0] / np.percentile(pixels, 90, (0, 1)))).clip(0, 255).astype(np.uint8)
                pixels, matrix = turned(pixels, rng.uniform(0, 2 * np.pi), mirrored=bool(side))
                own = np.array(marks)[:, 2 * side : 2 * side + 2] * scale
                placed[index] = own @ matrix[:, :2].T + matrix[:, 2] + (left, 0)
                if (side, index) != (1, missing):
                    canvas[: pixels.shape[0], left : left + pixels.shape[1]] = pixels
                left += pixels.shape[1]
            slides.append(write(folder / f"pieces-{side}.tif", canvas))
            points.append(np.concatenate([placed[index] for index in sorted(placed)]))
        errors, trusts, seconds = measure(*slides, *points)
        owners = np.repeat(np.arange(len(LANDMARKS)), [len(marks) for marks in LANDMARKS.values()])
        for index, names in enumerate(LANDMARKS):
            title = names.split()[0] + " among others" + ", and missing from the target" * (index == missing)
            show(title, [(errors[owners == index], trusts[owners == index], seconds)])


def unrelated(folder: Path, rng: np.random.Generator) -> None:
    """Every ordered pair of sections from different blocks, with single nodes and with tissue cut to look like one."""
    blocks = {atlas(name): names for names in LANDMARKS for name in names.split()}
    blocks |= {atlas(name): name for name in ("nodes/benign", "nodes/macrometastasis")}
    for index, bounds in enumerate(BENIGN_NODES):
        pixels, _ = read("nodes/benign", tuple(np.add(bounds, (-200, -200, 200, 200))))
        blocks[write(folder / f"node-{index}.tif", pixels)] = "nodes/benign"
    for name in CUT_ROUND:
        pixels = read(name)[0][:800, :800].copy()
        y, x = np.indices(pixels.shape[:2]) / min(pixels.shape[:2]) - 0.5
        pixels[np.hypot(x, y * rng.uniform(1, 1.3)) > 0.46] = GLASS
        blocks[write(folder / f"round-{Path(name).name}.tif", pixels)] = name
    tried = [(a, b) for a, b in itertools.permutations(blocks, 2) if blocks[a] != blocks[b]]
    refused = 0
    for source, target in tried:
        with open_slide(source) as first, open_slide(target) as second:
            try:
                print(f"{source.stem} matched {target.stem}: {finish(align_slides(first, second)).summary}", flush=True)
            except AlignmentError:
                refused += 1
    print(f"Refused {refused} of {len(tried)} unrelated pairs.")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    parts = {part.__name__: part for part in (pairs, pieces, unrelated)}
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in sys.argv[1:] or parts:
            parts[chosen](Path(scratch), np.random.default_rng(0))
