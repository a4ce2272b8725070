"""Bags of real size for the slide model, cut from real sections that the encoder in hand has not seen.

An encoder is too sure of what it was trained on. So each fold's encoder embeds only its own held-out cases, and a
tile is described only by what all encoders agree on the meaning of: its kinds of tissue and its map of tumour.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from benchmarks import atlas, planting
from napari_mvh.features.bag import Bag
from napari_mvh.models.examples import Example
from scripts.lymph_node.encoder import CELL_PX, Student
from scripts.lymph_node.pictures import TILE_PX, TISSUES, Label, atlas_picture, pcam_pictures
from scripts.lymph_node.variation import restained

TILES_PER_BAG = (25, 30_000)
DEPOSITS_UM = (120, 500)
_VARIANTS = 2
_DEPOSITS_PER_FOLD = 160
_FLATTEST_TILE = 4
_BATCH_TILES = 128


@dataclass(frozen=True)
class Section:
    """Described tiles with their (column, row) and the shares of `Label` in each."""

    case: str
    tiles: np.ndarray
    cells: np.ndarray
    labels: np.ndarray
    is_node: bool = False

    @property
    def tumour(self) -> np.ndarray:
        return self.labels[:, Label.TUMOUR]

    def where(self, kept: np.ndarray) -> "Section":
        return replace(self, tiles=self.tiles[kept], cells=self.cells[kept], labels=self.labels[kept])

    def window(self, count: int, rng: np.random.Generator, around: np.ndarray | None = None) -> "Section":
        """The tiles nearest to a random one, which lies among `around`."""
        centre = rng.choice(self.cells if around is None else self.cells[around])
        return self.where(np.argsort(np.square(self.cells - centre).sum(1), kind="stable")[:count])


@dataclass(frozen=True)
class Material:
    """All that one fold's encoder made of its held-out cases."""

    clear: list[Section]
    with_tumour: list[Section]
    deposits: list[Section]
    """Each planted in normal tissue, with the few tiles that it touches."""


@torch.no_grad()
def describe(encoder: Student, tiles: np.ndarray) -> np.ndarray:
    """Each tile's mean logits of `TISSUES`, less their own mean, and then its map."""
    described = []
    for batch in torch.from_numpy(tiles).split(_BATCH_TILES):
        found = encoder(batch.permute(0, 3, 1, 2).to(encoder.mean.device) / 255)
        logits = found.tissues.mean((2, 3))
        described.append(torch.cat([logits - logits.mean(1, keepdim=True), found.tumour.flatten(1)], 1).cpu())
    return torch.cat(described).numpy()


def tissue_of(described: torch.Tensor) -> torch.Tensor:
    """Each tile's place in `TISSUES`. It is tumour only by the map, so that this agrees with the outlines."""
    logits, log_odds = described.tensor_split([len(TISSUES)], 1)
    tumour, fibrous = TISSUES.index("tumour"), TISSUES.index("fibrous tissue")
    kinds = logits.argmax(1)
    return torch.where(log_odds.sigmoid().mean(1) >= 0.4, tumour, torch.where(kinds == tumour, fibrous, kinds))


def tiles_of(picture: np.ndarray) -> np.ndarray:
    """(rows, columns, side, side, ...) whole tiles."""
    rows, columns = (side // TILE_PX for side in picture.shape[:2])
    whole = picture[: rows * TILE_PX, : columns * TILE_PX]
    return whole.reshape(rows, TILE_PX, columns, TILE_PX, *picture.shape[2:]).swapaxes(1, 2)


def _section(case: str, encoder: Student, pixels: np.ndarray, labels: np.ndarray, *, restain: bool) -> Section:
    tiles, labels = tiles_of(pixels), tiles_of(labels)[..., :: CELL_PX // 2, :: CELL_PX // 2]
    kept = tiles[:, :, ::4, ::4, 1].std((2, 3)) > _FLATTEST_TILE
    tiles = tiles[kept]
    if restain:  # as one long picture, so that all get the same stain
        strip = torch.from_numpy(tiles).flatten(0, 1).permute(2, 0, 1)[None] / 255
        tiles = (255 * restained(strip, 0.8))[0].permute(1, 2, 0).byte().reshape(tiles.shape).numpy()
    shares = np.stack([(labels[kept] == label).mean((1, 2)) for label in Label], 1)
    return Section(case, describe(encoder, tiles), np.argwhere(kept)[:, ::-1], shares)


def material_of(fold: str, encoder: Student) -> Material:
    rng = np.random.default_rng(ord(fold))
    material = Material([], [], [])
    hosts = []
    for piece in (piece for piece in atlas.pieces() if piece.fold == fold):
        picture = atlas_picture(piece)
        pixels = planting.at_model_scale(picture.pixels, piece.mpp)
        rows, columns = (
            (np.arange(new) * old / new).astype(int)
            for new, old in zip(pixels.shape, picture.labels.shape, strict=False)
        )
        labels = picture.labels[np.ix_(rows, columns)]
        if (labels == Label.LYMPHOID).any():
            hosts.append((piece.case, pixels, labels, 8 * np.argwhere(labels[::8, ::8] == Label.LYMPHOID)[:, ::-1]))
        for variant in range(_VARIANTS):
            moved = (np.rot90(each, variant)[variant * TILE_PX // 2 :] for each in (pixels, labels))
            section = _section(piece.case, encoder, *moved, restain=variant > 0)
            section = replace(section, is_node=picture.source == "nodes")
            if piece.has_tumour:
                material.with_tumour.append(section)
            known = section.where(section.labels[:, [Label.UNKNOWN, Label.TUMOUR]].sum(1) == 0)
            material.clear.extend([known] if section.is_node or not piece.has_tumour else [])
    tiles = _other_labs_nodes(encoder)
    material.clear.append(tiles.where(tiles.labels[:, Label.NEAR_TUMOUR] == 0))
    material.with_tumour.append(tiles.where(tiles.tumour > 0))
    donors = planting.atlas_donors(fold)
    for _ in range(_DEPOSITS_PER_FOLD):
        material.deposits.append(_deposit(encoder, hosts[rng.integers(len(hosts))], donors, rng))
    return material


def _other_labs_nodes(encoder: Student) -> Section:
    """PatchCamelyon's validation tiles. They are of many patients, and lie nowhere."""
    pictures = pcam_pictures("valid")
    pixels, labels = (np.hstack([getattr(picture, name) for picture in pictures]) for name in ("pixels", "labels"))
    return _section("PatchCamelyon", encoder, pixels, labels, restain=False)


def _deposit(encoder: Student, host: tuple, donors: Sequence[planting.Donor], rng: np.random.Generator) -> Section:
    _, pixels, labels, places = host
    deepest_um = 2 * max(donor.depths_px.max() for donor in donors)
    diameter_um = min(np.exp(rng.uniform(*np.log(DEPOSITS_UM))), deepest_um)
    side = TILE_PX * (int(diameter_um / TILE_PX) + 3)
    left, top = (rng.choice(places) - side // 2).clip(0, np.subtract(pixels.shape[1::-1], side))
    pixels, labels = (each[top : top + side, left : left + side].copy() for each in (pixels, labels))
    x, y = side // 2 + rng.integers(-TILE_PX // 2, TILE_PX // 2, 2)
    case, cover = planting.plant(pixels, (x, y), diameter_um, donors, rng)
    reach = len(cover) // 2
    labels[y - reach : y + reach + 1, x - reach : x + reach + 1][cover > 0.5] = Label.TUMOUR
    section = _section(case, encoder, pixels, labels, restain=rng.random() < 0.5)
    return section.where(section.tumour > 0)


def examples(materials: Sequence[Material], count: int, seed: int) -> list[Example]:
    """Every second one has tumour."""
    return [
        Example(f"bag-{index}", f"bag-{index}", index % 2, partial(_bag, materials, seed, index))
        for index in range(count)
    ]


def _bag(materials: Sequence[Material], seed: int, index: int) -> Bag:
    rng = np.random.default_rng([seed, index])
    size = int(np.exp(rng.uniform(*np.log(TILES_PER_BAG))))
    clear = [section for material in materials for section in material.clear]
    nodes = [section for section in clear if section.is_node]
    # A node in its fat, as often as it takes, and sometimes a patch of what mimics tumour.
    node = nodes[rng.integers(len(nodes))]
    parts = [node.window(size, rng) for _ in range(-(-size // len(node.tiles)))]
    parts += [
        clear[rng.integers(len(clear))].window(rng.integers(1, min(size, 600)), rng) for _ in range(rng.poisson(0.3))
    ]
    if index % 2:
        material = materials[rng.integers(len(materials))]
        lot = rng.random()
        if lot < 0.3:
            parts += [material.deposits[row] for row in rng.integers(len(material.deposits), size=rng.geometric(0.6))]
        elif lot < 0.6:  # a few tiles of the other labs' metastases
            parts.append(material.with_tumour[-1].window(1 + rng.geometric(0.2), rng))
        else:
            section = material.with_tumour[rng.integers(len(material.with_tumour))]
            real = section.window(
                rng.integers(TILES_PER_BAG[0] - 1, size + 1), rng, section.tumour >= section.tumour.max() / 2
            )
            parts = [real] if size <= len(section.tiles) else [*parts, real]
    return Bag(np.concatenate([part.tiles for part in parts]))
