"""Measure `cytokeratin` on the atlas: its findings, its time, and what other stains, scans and inks do to it.

    python -m benchmarks.cytokeratin [real] [variants] [faults]

The node's findings at its own stain and pixel size are the reference for its variants. They are model-labelled.
"""

import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np
import scipy
import shapely

import napari_mvh
from benchmarks import immunostains
from benchmarks.folders import WORK, data_folder
from napari_mvh.results import scope
from napari_mvh.results.analysis import Analysis
from napari_mvh.slides.phantom import write_pyramid

NODE = "nodes/occult-cytokeratin.tif"
_LOWER_LEFT = (200, 2400, 2400, 2300)
"""This part of the node holds its cluster and half of its single cells."""
_RIGHT_EDGE = (3200, 2100, 1100, 850)
"""Most rules were set on the node's left edge, so faults are measured on its right."""


def analysed(path: Path) -> Analysis:
    return napari_mvh.analyse(path, model="cytokeratin", max_rois=5000)


def analysed_picture(pixels: np.ndarray, mpp: float = 1) -> Analysis:
    path = WORK / "immunostain.tif"
    path.parent.mkdir(parents=True, exist_ok=True)
    how = cv2.INTER_AREA if mpp >= 1 else cv2.INTER_CUBIC
    write_pyramid(path, cv2.resize(pixels, None, fx=1 / mpp, fy=1 / mpp, interpolation=how), mpp)
    return analysed(path)


def findings_um(analysis: Analysis) -> list[shapely.Geometry]:
    return [shapely.transform(roi.outline, lambda xy: xy * analysis.layout.pixel_um) for roi in analysis.rois()]


def largest_um(analysis: Analysis) -> float:
    return max((roi.diameter_um(analysis.layout.pixel_um) for roi in analysis.rois()), default=0)


def among(outlines: list[shapely.Geometry], others: list[shapely.Geometry]) -> int:
    return sum(any(outline.intersects(other) for other in others) for outline in outlines)


def real(atlas: Path) -> None:
    analysed(atlas / NODE)  # The first run also imports.
    for path in [atlas / NODE, *sorted(atlas.glob("pairs/*.tif"))]:
        start = time.process_time()
        analysis = analysed(path)
        seconds = time.process_time() - start
        found = f"{len(analysis.rois())} findings, the largest {largest_um(analysis):.0f} µm"
        print(f"{path.stem}: {found}; {analysis.scope.in_brief or 'in scope'}; {seconds:.1f} CPU seconds")
    others = [path for path in sorted(atlas.glob("*/*.tif")) if path.parent.name != "pairs" and path != atlas / NODE]
    results = [analysed(path) for path in [*others, *sorted(atlas.parent.glob("camelyon17/*.tif"))]]
    sure, marked = sum(not each.uncertain for each in results), sum(bool(each.rois()) for each in results)
    print(f"Of {len(results)} more H&E slides, {sure} get a sure verdict and {marked} get findings.")


def variants(atlas: Path) -> None:
    pixels = immunostains.read(atlas / NODE, _LOWER_LEFT)
    reference = findings_um(analysed_picture(pixels))

    def report(name: str, analysis: Analysis) -> None:
        found = findings_um(analysis)
        kept = f"{among(reference, found)} of {len(reference)} kept, {len(found) - among(found, reference)} new"
        print(f"{name}: {kept}; the largest {largest_um(analysis):.0f} µm; {analysis.scope.in_brief or 'in scope'}")

    for mpp in (0.25, 0.5, 2):
        report(f"{mpp} µm pixels", analysed_picture(pixels, mpp))
    for chromogen in immunostains.CHROMOGENS:
        for strength in (0.5, 1, 2):
            report(f"{chromogen} x {strength}", analysed_picture(immunostains.restained(pixels, chromogen, strength)))
    for strength in (0.3, 2):
        report(f"counterstain x {strength}", analysed_picture(immunostains.restained(pixels, counterstain=strength)))
    for blur_um in (2, 4):
        report(f"blur of {blur_um} µm", analysed_picture(cv2.GaussianBlur(pixels, (0, 0), blur_um)))


def faults(atlas: Path) -> None:
    pixels = np.ascontiguousarray(immunostains.read(atlas / NODE, _RIGHT_EDGE)[:, ::-1])
    labels, _ = scipy.ndimage.label(cv2.GaussianBlur(immunostains.densities_of(pixels)[..., 0], (0, 0), 8) > 0.03)
    section = scipy.ndimage.binary_fill_holes(labels == np.bincount(labels[labels > 0]).argmax())
    cells = findings_um(analysed_picture(pixels))
    pigment = immunostains.pigment_of(atlas / "nodes/benign.tif")
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for kind, name, picture in immunostains.faults(np.random.default_rng(1), pixels, section, pigment):
        analysis = analysed_picture(picture)
        false = [each for each in findings_um(analysis) if not any(cell.buffer(5).contains(each) for cell in cells)]
        is_hidden = scope.INK in analysis.scope.problems
        counts[kind].update({"pictures": 1, "with a false finding": bool(false), "said to hide tissue": is_hidden})
        if false:
            print(f"  {kind}, {name}: false findings of {[round(each.area) for each in false]} µm²")
    for kind, count in counts.items():
        print(f"{kind}: {', '.join(f'{int(number)} {what}' for what, number in count.items())}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, variants, faults)}
    for name in sys.argv[1:] or parts:
        parts[name](data_folder() / "atlas")
