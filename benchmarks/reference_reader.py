"""The plainest way to read a tile, as a truth for the fast reader: OpenSlide at full resolution, then a box average."""

from pathlib import Path

import numpy as np
import openslide
from PIL import Image


def read_tiles(path: Path, corners: np.ndarray, size: tuple[int, int], tile_px: int) -> np.ndarray:
    """`corners` are (x, y) and `size` is (width, height), both in full-resolution pixels."""
    tiles = []
    with openslide.OpenSlide(path) as slide:
        for x, y in corners.tolist():
            region = slide.read_region((x, y), 0, size)
            on_glass = Image.alpha_composite(Image.new("RGBA", size, "white"), region).convert("RGB")
            rows, columns = (_box_weights(side, tile_px) for side in size[::-1])
            tiles.append(np.einsum("ij,jkc,lk->ilc", rows, np.asarray(on_glass, np.float32), columns, optimize=True))
    return np.round(tiles).astype(np.uint8)


def _box_weights(old: int, new: int) -> np.ndarray:
    """How much of each new pixel each old one covers."""
    edges, pixels = np.linspace(0, old, new + 1)[:, None], np.arange(old)
    overlaps = (np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)).clip(0)
    return (overlaps * new / old).astype(np.float32)
