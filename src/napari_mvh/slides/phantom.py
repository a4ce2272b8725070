"""Synthetic H&E-like slides with known tumour: stroma, fat, lymphoid aggregates and tumour nests."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np
import shapely
import tifffile

from napari_mvh.arrays import Floats, Mask, Pixels
from napari_mvh.files import replacing
from napari_mvh.slides.chunks import resize

PHANTOM_MPP = 0.5
_GLASS = (243, 242, 244)
_SUBPIXEL_BITS = 3
_NODE_SLIDE_PX = (4096, 3072)
_CAPSULE_PX = 50

Disc = tuple[float, float, float]
"""Centre x, centre y and radius, in pixels."""


@dataclass(frozen=True)
class Phantom:
    pixels: Pixels
    nests: list[shapely.Polygon]
    """The true tumour outlines, in pixels."""


@dataclass(frozen=True)
class _Nuclei:
    spacing_px: float
    length_px: tuple[float, float]
    roundness: tuple[float, float]
    colour: tuple[int, int, int]
    nucleoli: bool = False


_FIBROBLASTS = _Nuclei(52, (7, 12), (0.25, 0.4), (104, 66, 148))
_LYMPHOCYTES = _Nuclei(13, (5, 6.5), (0.85, 1), (66, 38, 122))
_TUMOUR_CELLS = _Nuclei(27, (8, 14), (0.6, 0.95), (122, 78, 160), nucleoli=True)


def draw_phantom(
    seed: int, width: int = 4096, height: int = 3072, nests: int | Sequence[Disc] = 3, *, fill: bool = False
) -> Phantom:
    """Draw a synthetic slide, which is always the same for one seed.

    `nests` is either a number of tumour nests to place at random, or their discs. With `fill`, there is no bare glass.
    """
    rng = np.random.default_rng(seed)
    frame = shapely.box(0, 0, width, height)
    section = frame if fill else _blob(rng, width / 2, height / 2, 0.41 * width, 0.40 * height).intersection(frame)
    side = min(width, height)
    discs = _scatter(rng, section, nests, 0.05 * side, 0.11 * side) if isinstance(nests, int) else nests
    tumour = _blobs(rng, discs).intersection(section)
    fat = _blobs(rng, _scatter(rng, section, 2, 0.10 * side, 0.17 * side))
    lymphoid = _blobs(rng, _scatter(rng, section, 3, 0.03 * side, 0.08 * side))

    in_section, in_tumour, in_fat, in_lymphoid = (_fill(s, width, height) for s in (section, tumour, fat, lymphoid))
    pixels = _stroma(rng, width, height)
    _draw_nuclei(pixels, rng, ~in_fat, _FIBROBLASTS)
    _draw_fat(pixels, rng, in_fat)
    pixels[in_lymphoid] = (206, 160, 204)
    _draw_nuclei(pixels, rng, in_lymphoid, _LYMPHOCYTES)
    pixels[in_tumour] = (202, 140, 192)
    _draw_nuclei(pixels, rng, in_tumour, _TUMOUR_CELLS)
    pixels = _restain(pixels, rng)
    pixels[~in_section] = _GLASS
    return _finished(pixels, tumour)


def draw_node(seed: int, nests: Sequence[Disc] = (), *, cytokeratin: bool = False) -> Phantom:
    """Draw a lymph node in its fat, in H&E or with its tumour stained brown. One seed gives sections of one node."""
    rng = np.random.default_rng(seed)
    width, height = _NODE_SLIDE_PX
    section = _blob(rng, width / 2, height / 2, 0.43 * width, 0.41 * height)
    capsule = _blob(rng, width / 2, height / 2, 0.34 * width, 0.32 * height)
    node = capsule.buffer(-_CAPSULE_PX)
    tumour = _blobs(rng, nests).intersection(node)
    in_section, in_capsule, in_node, in_tumour = (_fill(s, width, height) for s in (section, capsule, node, tumour))
    pixels = _stroma(rng, width, height)
    _draw_fat(pixels, rng, ~in_capsule)
    pixels[in_node] = (206, 160, 204)
    _draw_nuclei(pixels, rng, in_node & ~in_tumour, _LYMPHOCYTES)
    pixels[in_tumour] = (202, 140, 192)
    _draw_nuclei(pixels, rng, in_tumour, _TUMOUR_CELLS)
    pixels = _as_immunostain(pixels, in_tumour) if cytokeratin else _restain(pixels, rng)
    pixels[~in_section] = _GLASS
    return _finished(pixels, tumour)


def write_pyramid(path: Path, pixels: Pixels, mpp: float = PHANTOM_MPP) -> None:
    """Write the pixels as a tiled JPEG TIFF, labelled synthetic, that OpenSlide and QuPath open too."""
    height, width = pixels.shape[:2]
    with replacing(path) as temporary, tifffile.TiffWriter(temporary) as tiff:
        for downsample in (1, 4):
            tiff.write(
                resize(pixels, width // downsample, height // downsample),
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 75},
                subfiletype=int(downsample > 1),
                resolution=(1e4 / mpp / downsample,) * 2,
                resolutionunit="CENTIMETER",
                description="Synthetic slide drawn by napari-mvh; not real tissue",
                metadata=None,
            )


def _finished(pixels: Pixels, tumour: shapely.Geometry) -> Phantom:
    outlines = [part for part in shapely.get_parts(tumour) if isinstance(part, shapely.Polygon) and part.area]
    return Phantom(cast(Pixels, cv2.GaussianBlur(pixels, (0, 0), 0.8)), outlines)


def _blob(rng: np.random.Generator, x: float, y: float, radius_x: float, radius_y: float) -> shapely.Polygon:
    """Make an ellipse with a wavy outline."""
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    reach = 1 + sum(rng.uniform(0, 0.22 / k) * np.sin(k * angles + rng.uniform(0, 2 * np.pi)) for k in range(2, 7))
    return shapely.Polygon(np.c_[x + radius_x * reach * np.cos(angles), y + radius_y * reach * np.sin(angles)])


def _blobs(rng: np.random.Generator, discs: Sequence[Disc]) -> shapely.Geometry:
    return shapely.union_all([_blob(rng, x, y, radius, radius) for x, y, radius in discs])


def _scatter(rng: np.random.Generator, area: shapely.Polygon, count: int, low: float, high: float) -> list[Disc]:
    """Make discs with their centres at random in `area`, and radii from `low` to `high`."""
    discs: list[Disc] = []
    while len(discs) < count:
        x, y = rng.uniform(area.bounds[:2], area.bounds[2:])
        if shapely.contains_xy(area, x, y):
            discs.append((x, y, rng.uniform(low, high)))
    return discs


def _fill(area: shapely.Geometry, width: int, height: int) -> Mask:
    mask = np.zeros((height, width), np.uint8)
    for part in shapely.get_parts(area):
        if isinstance(part, shapely.Polygon) and part.area:
            rings = [shapely.get_coordinates(ring).round().astype(np.int32) for ring in shapely.get_rings(part)]
            cv2.fillPoly(mask, rings, 1)
    return mask > 0


def _noise(rng: np.random.Generator, width: int, height: int, grain_px: int) -> Floats:
    coarse = rng.standard_normal((height // grain_px + 2, width // grain_px + 2), np.float32)
    return cast(Floats, cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC))


def _stroma(rng: np.random.Generator, width: int, height: int) -> Pixels:
    # The contour lines of a smooth field run side by side and curve, as collagen does.
    fibres = np.sin(30 * _noise(rng, width, height, 260) + 1.2 * _noise(rng, width, height, 22))
    shades = np.linspace((224, 140, 182), (244, 208, 226), 256).astype(np.uint8)
    return shades[(128 + 70 * fibres + 30 * _noise(rng, width, height, 40)).clip(0, 255).astype(np.uint8)]


def _sites(rng: np.random.Generator, mask: Mask, spacing_px: float, jitter: float) -> Any:
    """Return the (x, y) of a jittered hexagonal lattice inside `mask`."""
    height, width = mask.shape
    rows, columns = np.mgrid[: int(height / spacing_px / 0.87) + 1, : int(width / spacing_px) + 1]
    points = np.c_[(columns + rows % 2 / 2).ravel(), 0.87 * rows.ravel()]
    points = ((points + rng.uniform(-jitter, jitter, points.shape)) * spacing_px).clip(0, (width - 1, height - 1))
    return points.astype(int)[mask[points[:, 1].astype(int), points[:, 0].astype(int)]].tolist()


def _draw_fat(pixels: Pixels, rng: np.random.Generator, mask: Mask) -> None:
    for centre in _sites(rng, mask, 92, 0.12):
        axes = rng.integers(42, 54, 2).tolist()
        angle = rng.uniform(0, 180)
        cv2.ellipse(pixels, centre, axes, angle, 0, 360, _GLASS, cv2.FILLED, cv2.LINE_AA)
        cv2.ellipse(pixels, centre, axes, angle, 0, 360, (220, 146, 186), 3, cv2.LINE_AA)


def _draw_nuclei(pixels: Pixels, rng: np.random.Generator, mask: Mask, kind: _Nuclei) -> None:
    scale = 1 << _SUBPIXEL_BITS
    for x, y in _sites(rng, mask, kind.spacing_px, 0.3):
        length = rng.uniform(*kind.length_px) * scale
        axes = (round(length), round(length * rng.uniform(*kind.roundness)))
        colour = (np.array(kind.colour) * rng.uniform(0.8, 1.2)).tolist()
        angle = rng.uniform(0, 180)
        cv2.ellipse(pixels, (x * scale, y * scale), axes, angle, 0, 360, colour, -1, cv2.LINE_AA, _SUBPIXEL_BITS)
        if kind.nucleoli:
            cv2.circle(pixels, (x + int(rng.integers(-3, 4)), y), 2, (70, 28, 104), cv2.FILLED, cv2.LINE_AA)


def _restain(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Give each slide its own depth of stain, and a fine grain."""
    strength = rng.uniform(0.8, 1.2) * rng.uniform(0.93, 1.07, 3)
    table = (_GLASS * (np.arange(256)[:, None] / _GLASS) ** strength).clip(0, 255).astype(np.uint8)
    stained = cv2.LUT(pixels, table[None])
    grain = (3 * _noise(rng, pixels.shape[1], pixels.shape[0], 3)).astype(np.int16)
    return (stained + grain[..., None]).clip(0, 255).astype(np.uint8)


def _as_immunostain(pixels: Pixels, stained: Mask) -> Pixels:
    """Recolour H&E as a haematoxylin counterstain, with brown cytoplasm where `stained`."""
    red = pixels[..., 0]  # Eosin absorbs little red light, so this channel shows the nuclei.
    counterstain = np.linspace((10, 25, 100), (253, 252, 252), 256).astype(np.uint8)
    chromogen = np.linspace((110, 105, 150), (150, 85, 25), 256).astype(np.uint8)
    return np.where(stained[..., None], chromogen[red], counterstain[red])
