"""The crops of real lymph nodes that have masks, and how an outline or a heatmap is scored on them."""

from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from scipy import ndimage
from skimage import measure

from benchmarks.folders import data_folder
from napari_mvh.metrics.classification import binary_auc


def crops(half: str) -> list[Path]:
    """In the order of their names, the first of every two is for "choosing" settings, and the second is "held out"."""
    return sorted((data_folder() / "camelyon16" / "slides").glob("*.tif"))[["choosing", "held out"].index(half) :: 2]


def mask_of(crop: Path) -> np.ndarray:
    return np.asarray(Image.open(crop.parents[1] / "masks" / f"{crop.stem}.png")) > 0


def pixels_in(outlines: list[shapely.Geometry], shape: tuple[int, int]) -> np.ndarray:
    y, x = np.indices(shape) + 0.5
    return shapely.contains_xy(shapely.union_all(outlines), x, y) if outlines else np.zeros(shape, bool)


def at_every_pixel(scores: np.ndarray, cell_px: float, shape: tuple[int, int]) -> np.ndarray:
    """Each pixel takes the score of the cell that holds its centre."""
    rows, columns = (((np.arange(side) + 0.5) / cell_px).astype(int) for side in shape)
    return scores[np.ix_(rows, columns)]


def dice(truths: list[np.ndarray], found: list[np.ndarray]) -> float:
    truth, called = np.stack(truths), np.stack(found)
    return float(2 * (truth & called).sum() / (truth.sum() + called.sum()))


def pixel_auc(truths: list[np.ndarray], scores: list[np.ndarray]) -> float:
    return binary_auc(np.ravel(truths), np.ravel(scores))


def largest_deposit_px(mask: np.ndarray) -> float:
    """The longest diameter of any one connected part."""
    return max((part.feret_diameter_max for part in measure.regionprops(measure.label(mask))), default=0)


def small_lesions_found(truth: np.ndarray, found: np.ndarray, under_px: float) -> list[bool]:
    """For each lesion that is shorter than this and lies wholly in the crop, whether an ROI covers a quarter of it."""
    labels, _ = ndimage.label(truth, np.ones((3, 3)))
    outcomes = []
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        is_whole = all(side.start > 0 and side.stop < length for side, length in zip(box, truth.shape, strict=True))
        if is_whole and max(side.stop - side.start for side in box) < under_px:
            outcomes.append(bool(found[labels == label].mean() >= 0.25))
    return outcomes
