"""The pictures that the encoder learns from, with a label for every pixel."""

import zipfile
from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np

from benchmarks import atlas, colorectal_tiles
from benchmarks.colorectal_tiles import ColorectalTiles
from benchmarks.folders import data_folder

TILE_PX, MPP = 96, 0.972
TISSUES = ("lymphoid tissue", "fat", "fibrous tissue", "tumour")
"""Lymphoid tissue is all of a node but its capsule and tumour. Fat includes glass, and fibrous tissue all the rest."""
_PLACES_APART_PX = 48
_LYMPHOID_FROM_NUCLEI, _FIBROUS_TO_NUCLEI = 112, 70
"""Nuclei in a tile of PatchCamelyon. Between the two, either may be right."""


class Label(IntEnum):
    UNKNOWN = 0
    LYMPHOID = 1
    FAT = 2
    FIBROUS = 3
    TUMOUR = 4
    NORMAL = 5
    """Of any kind."""
    BENIGN_GLANDS = 6
    """They have no place in a node, so the map need not clear them."""
    NEAR_TUMOUR = 7
    """PatchCamelyon's label speaks only of a tile's central 32 px. This is the ring around them."""
    BESIDE_TUMOUR = 8
    """The rest of such a tile."""


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray
    labels: np.ndarray
    mpp: float
    source: str
    """Training gives each source a fixed share of its views: "pcam", "colorectal", "nodes" or "other"."""
    case: str
    places: np.ndarray
    """(x, y) of the points around which views are cut."""


def clear_pixels(pixels: np.ndarray) -> np.ndarray:
    """Glass and fat: where most of the surroundings are bright and grey."""
    clear = (pixels[..., 1] > 205) & (cv2.absdiff(pixels[..., 0], pixels[..., 1]) < 22)
    return cv2.blur(clear.view(np.uint8) * 255, (33, 33)) > 180


def count_nuclei(tile: np.ndarray) -> int:
    """Dark spots of a lymphocyte's size in the red channel, where haematoxylin absorbs and eosin does not."""
    density = -np.log((tile[..., 0].astype(np.float32) + 1) / 256)
    spots = cv2.GaussianBlur(density, (0, 0), 1.5) - cv2.GaussianBlur(density, (0, 0), 4)
    return int(((spots == cv2.dilate(spots, np.ones((3, 3)))) & (spots > 0.1 * density.mean() + 0.02)).sum())


def pcam_pictures(split: str) -> list[Picture]:
    offsets = np.abs(np.arange(TILE_PX) - (TILE_PX - 1) / 2)
    rings = np.array([Label.TUMOUR, Label.NEAR_TUMOUR, Label.BESIDE_TUMOUR], np.uint8)
    of_tumour = rings[(np.maximum.outer(offsets, offsets) // 16).astype(int)]
    pictures = []
    with zipfile.ZipFile(data_folder() / "pcam" / f"{split}.zip") as archive:
        for member in sorted(name for name in archive.namelist() if name.endswith(".jpg")):
            tile = cv2.imdecode(np.frombuffer(archive.read(member), np.uint8), cv2.IMREAD_COLOR_RGB)
            labels = of_tumour.copy() if member.startswith("1/") else np.full_like(of_tumour, _kind_of_normal(tile))
            labels[clear_pixels(tile)] = Label.FAT
            pictures.append(single_tile(tile, labels, "pcam"))
    return pictures


def _kind_of_normal(tile: np.ndarray) -> Label:
    nuclei = count_nuclei(tile) / max(0.3, 1 - clear_pixels(tile).mean())
    if nuclei >= _LYMPHOID_FROM_NUCLEI:
        return Label.LYMPHOID
    return Label.FIBROUS if nuclei <= _FIBROUS_TO_NUCLEI else Label.NORMAL


def colorectal_pictures() -> list[Picture]:
    tiles = ColorectalTiles.read()
    labels = {
        "tumor": Label.TUMOUR,
        "lympho": Label.LYMPHOID,
        "adipose": Label.FAT,
        "stroma": Label.FIBROUS,
        "debris": Label.FIBROUS,
        "mucosa": Label.BENIGN_GLANDS,
    }
    tiles = tiles.where(np.isin(tiles.slides, colorectal_tiles.SEEN_BY_LYMPH_NODE) & np.isin(tiles.classes, [*labels]))
    size = (round(colorectal_tiles.TILE_PX * colorectal_tiles.MPP / MPP),) * 2
    return [
        single_tile(
            cv2.resize(tile, size, interpolation=cv2.INTER_AREA), np.full(size, labels[name], np.uint8), "colorectal"
        )
        for tile, name in zip(tiles.pixels, tiles.classes, strict=True)
    ]


def single_tile(tile: np.ndarray, labels: np.ndarray, source: str) -> Picture:
    return Picture(tile, labels, MPP, source, source, np.full((1, 2), len(tile) // 2))


def atlas_picture(piece: atlas.Piece) -> Picture:
    pixels = piece.pixels()
    is_faded = piece.name == "pale-lymphoid"
    rest = Label.UNKNOWN if piece.has_tumour else Label.NORMAL if is_faded else Label.FIBROUS
    labels = np.full(pixels.shape[:2], rest, np.uint8)
    lymphoid = piece.mask("lymphoid", pixels.shape)
    if not piece.has_tumour:  # the outlines are too rough to say where lymphoid tissue ends
        labels[cv2.dilate(lymphoid.view(np.uint8), np.ones((81, 81), np.uint8)) > 0] = Label.NORMAL
    labels[lymphoid] = Label.LYMPHOID
    labels[piece.mask("fibrous", pixels.shape)] = Label.FIBROUS
    labels[piece.mask("tumour", pixels.shape)] = Label.TUMOUR
    if not is_faded:
        labels[clear_pixels(pixels)] = Label.FAT
    # Small nests of tumour would fall between places that lay as far apart as the others.
    step = _PLACES_APART_PX // (2 if piece.has_tumour else 1)
    is_textured = cv2.erode(pixels[..., 1], np.ones((step, step), np.uint8))[::step, ::step] < 200
    places = step * np.argwhere((labels[::step, ::step] != Label.UNKNOWN) & is_textured)[:, ::-1]
    source = "nodes" if piece.group == "nodes" else "other"
    return Picture(pixels, labels, piece.mpp, source, piece.case, places)


def all_pictures() -> list[Picture]:
    return [*pcam_pictures("train"), *colorectal_pictures(), *map(atlas_picture, atlas.pieces())]
