"""The encoder of `lymph-node`: three stages of ResNet-18, tuned to say of every 16 px whether they are tumour.

PatchCamelyon labels whole tiles, and few of them show a lesion's border. So borders are made: a tile is cut along a
random curve and joined to one of the other class, to other normal tissue, or to glass.
"""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn

from benchmarks import colorectal_tiles
from benchmarks.colorectal_tiles import ColorectalTiles
from benchmarks.pcam_cohort import MPP, TILE_PX
from benchmarks.pcam_features import pcam_identity, read_split
from napari_mvh.encoders.adapters.adapter_file import AdapterCard
from napari_mvh.encoders.adapters.adapter_weights import pack_adapter
from napari_mvh.encoders.network import TileNetwork
from napari_mvh.encoders.runtimes.devices import choose_device
from napari_mvh.encoders.weights.obtaining import obtain
from napari_mvh.files import replacing
from napari_mvh.progress import Progress, finish
from napari_mvh.slides.chunks import resize
from napari_mvh.training.adaptation.fitting import Schedule, fit
from napari_mvh.training.adaptation.objective import Objective, feature_width, open_for_tuning
from napari_mvh.training.checkpoint import Checkpoint
from napari_mvh.training.randomness import seeded
from scripts.scan_variation import rescanned, restained, turned

SCHEDULE = Schedule(steps=4800, batch_size=32, learning_rate=2e-3, seed=0)
CELL_PX = 16
MAP_SIDE = TILE_PX // CELL_PX
VIEW_PX_UNTIL = {0.42: 48, 0.93: 64, 1.0: TILE_PX}
"""By the share of the steps. Small views are cheap, and the last steps accustom the network to whole tiles."""
SHARES = {"plain": 0.54, "border": 0.29, "other normal": 0.05, "beside that": 0.07, "beside glass": 0.05}
PARTNER_CANDIDATES = 12
OTHER_NORMAL = ("adipose", "lympho", "stroma")


def other_normal_tissue() -> np.ndarray:
    """Colorectal fat, lymphocytes and stroma, at PatchCamelyon's pixel size."""
    tiles = ColorectalTiles.read()
    wanted = np.isin(tiles.slides, colorectal_tiles.SEEN_BY_LYMPH_NODE) & np.isin(tiles.classes, OTHER_NORMAL)
    side = round(colorectal_tiles.TILE_PX * colorectal_tiles.MPP / MPP)
    return np.stack([resize(tile, side, side) for tile in tiles.pixels[wanted]])


class Collages:
    """Views of tiles, each with the share of tumour in every pixel."""

    def __init__(self, tiles: np.ndarray, tumour: np.ndarray) -> None:
        self.tiles = tiles
        self.tumour = tumour
        self.other_normal = other_normal_tissue()
        densities = -np.log((tiles[:, ::4, ::4] + 1.0) / 256).mean((1, 2))
        self.hues = densities[:, [0, 2]] / densities[:, [1]]
        self.rows_of = {label: np.flatnonzero(tumour == label) for label in (False, True)}

    def view(self, row: int, side: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        kind = rng.choice(list(SHARES), p=list(SHARES.values()))
        pixels = self._cut(row, side, rng)
        truth = np.full((side, side), self.tumour[row], np.float32)
        if kind != "plain":
            other, is_tumour = self._other(kind, row, side, rng)
            covered = np.ones_like(truth) if kind == "other normal" else _random_region(side, rng)
            pixels = cv2.blendLinear(other, pixels, covered, 1 - covered)
            truth += (is_tumour - truth) * covered
        return rescanned(restained(pixels, rng), rng), truth

    def _cut(self, row: int, side: int, rng: np.random.Generator) -> np.ndarray:
        return turned(self.tiles[row], side, rng, max_shift=min(8, (TILE_PX - side) // 2))

    def _other(self, kind: str, row: int, side: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
        if kind == "border":
            # Of a like hue, or the stain alone would give the border away.
            candidates = rng.choice(self.rows_of[not self.tumour[row]], PARTNER_CANDIDATES)
            partner = candidates[np.square(self.hues[candidates] - self.hues[row]).sum(1).argmin()]
            return self._cut(partner, side, rng), self.tumour[partner]
        if kind == "beside glass":
            return rng.normal(rng.uniform(225, 250), 2, (side, side, 3)).clip(0, 255).astype(np.uint8), False
        return turned(rng.choice(self.other_normal), side, rng, max_shift=3), False


def _random_region(side: int, rng: np.random.Generator) -> np.ndarray:
    knots = rng.integers(2, 5)
    heights = cv2.resize(rng.normal(size=(knots, knots)), (side, side), interpolation=cv2.INTER_CUBIC)
    region = heights > np.quantile(heights[::4, ::4], rng.uniform(0.15, 0.85))
    return cv2.GaussianBlur(region.astype(np.float32), (0, 0), 1.5).clip(0, 1)


def _trust(cells: int) -> torch.Tensor:
    """A tile's label speaks of its central 32 px, and less surely of each cell further out."""
    offsets = CELL_PX * np.abs(np.arange(cells) - (cells - 1) / 2)
    return torch.tensor(np.interp(np.maximum.outer(offsets, offsets), [16, 48], [1, 0.3]), dtype=torch.float32)


class Segmenting(Objective):
    def __init__(self, network: TileNetwork, collages: Collages) -> None:
        super().__init__(network)
        self.collages = collages
        self.head = nn.Conv2d(feature_width(network), 1, 1)
        self.register_buffer("steps_done", torch.zeros(()))

    def forward(self, tiles: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        rng = np.random.default_rng(torch.randint(2**62, ()).item())
        side = next(px for until, px in VIEW_PX_UNTIL.items() if self.steps_done < until * SCHEDULE.steps)
        views = [self.collages.view(row, side, rng) for row in rows.tolist()]
        pixels, truth = (torch.from_numpy(np.stack(part)).to(tiles.device) for part in zip(*views, strict=True))
        logits = self.head(self.network.backbone(self.network.normalise(pixels.permute(0, 3, 1, 2) / 255)))[:, 0]
        trust = _trust(side // CELL_PX).to(tiles.device)
        shares = nn.functional.avg_pool2d(truth, CELL_PX)
        return nn.functional.binary_cross_entropy_with_logits(logits, shares, trust / trust.mean())

    def after_step(self, step: int, steps: int) -> None:
        self.steps_done += 1


def train_encoder(out: Path) -> None:
    base = pcam_identity("timm/resnet18.a1_in1k", layer=3)
    members, tiles = read_split("train")
    network = TileNetwork(finish(obtain(base.encoder)), base)
    with seeded(SCHEDULE.seed):
        open_for_tuning(network, "full", 1, 1)
        objective = Segmenting(network, Collages(tiles, np.array([member.startswith("1/") for member in members])))
    checkpoint = Checkpoint(out.with_suffix(".checkpoint"), f"{base} {SCHEDULE} {SHARES} {VIEW_PX_UNTIL}")
    finish(fit(objective, tiles, SCHEDULE, choose_device(), checkpoint), _print_loss)
    card = AdapterCard(
        base=base,
        tuning="full",
        bottleneck=1,
        scale=1,
        objective="supervised",
        tiles=len(tiles),
        steps=SCHEDULE.steps,
    )
    with replacing(out) as temporary:  # in half precision, which halves the file that ships
        temporary.write_bytes(pack_adapter(card, network.half().backbone, network.adapters, objective.head))


def _print_loss(progress: Progress) -> None:
    if progress.partial is not None and progress.done % 100 == 0:
        print(f"step {progress.done}: loss {np.mean(progress.partial.losses[-100:]):.3f}", flush=True)
