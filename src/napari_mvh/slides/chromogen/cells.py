"""Finding and scoring the patches of chromogen in a picture with pixels of 1 µm."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_mvh.arrays import Floats, Mask
from napari_mvh.slides.chromogen.colours import chromogen_in
from napari_mvh.slides.tissue.morphology import Regions, closed

FAINTEST = 0.2


@dataclass(frozen=True)
class Patch:
    corner: tuple[int, int]
    pixels: Mask
    score: float
    is_ink: bool


def find_patches(densities: Floats) -> list[Patch]:
    smooth = cv2.GaussianBlur(densities, (0, 0), 1)
    amount = chromogen_in(smooth)
    red, green, blue = cv2.split(smooth)
    level = (cv2.dilate(amount, np.ones((25, 25), np.uint8)) / 2).clip(FAINTEST, 0.4)
    stained = closed((amount > level) & (blue > 0.85 * red), 3)
    gaps = Regions(~stained, diagonal=False)
    filled = stained | gaps.where(gaps.areas < 400)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(filled.view(np.uint8), connectivity=4)
    patches = []
    for label in np.flatnonzero(boxes[1:, 4] >= 30) + 1:
        x, y, width, height, area = boxes[label].tolist()
        box = np.s_[y : y + height, x : x + width]
        own = labels[box] == label
        if ((green[box] > 1.1 * red[box]) & (blue[box] > 1.05 * red[box]))[own].mean() > 0.25:
            evidence = min(area / 90, np.quantile(amount[box][own], 0.75) / 0.25) ** 3
            patches.append(Patch((x, y), own, float(evidence / (1 + evidence)), False))
    return patches
