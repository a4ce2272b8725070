"""Runs the tile classifier and then the whole network over the slides of a training."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from napari_mvh.arrays import Floats
from napari_mvh.models.aggregator import Tiles
from napari_mvh.models.examples import Example
from napari_mvh.models.network import Scored, SlideNetwork
from napari_mvh.models.packs import PACK_TILES, fill_packs
from napari_mvh.progress import Progress, Steps

_KEPT_NUMBERS = 50_000_000
"""This many standardised features take 200 MB."""
_SLIDES_AT_ONCE = 32


class ScoredBags:
    """Scores the tiles of a slide on request. While the tile classifier is frozen, the scores are cached."""

    def __init__(self, examples: Sequence[Example], *, is_frozen: bool) -> None:
        self.examples = examples
        self._is_frozen = is_frozen
        self._room = _KEPT_NUMBERS
        self._scores: dict[int, tuple[Tensor, Tensor, Tensor]] = {}
        self._tensors: dict[int, tuple[Tensor, Tensor | None]] = {}

    def score(self, network: SlideNetwork, index: int) -> Scored:
        load = self.examples[index].load
        if index in self._scores:
            evidence, *logits = self._scores[index]
            features, cells = self._tensors.get(index) or network.tensors(load())
            return Scored(Tiles(features, cells, evidence, network.generator()), *logits)
        scored = network.score(load())
        if self._is_frozen:
            tiles = scored.tiles
            self._scores[index] = tiles.evidence, scored.tile_logits.detach(), scored.vote_logits.detach()
            if len(tiles.features) <= PACK_TILES and tiles.features.numel() <= self._room:
                self._room -= tiles.features.numel()
                self._tensors[index] = tiles.features, tiles.cells
        return scored


class SlideOutputs(NamedTuple):
    """A row for each slide."""

    outputs: Floats
    """The network's outputs before calibration."""
    peak_scores: Floats
    """The highest tile score for any finding."""
    vectors: Floats
    """The pooled vectors that went into the head."""


def predict_slides(
    network: SlideNetwork, slides: ScoredBags | Sequence[Example], progress: Progress
) -> Steps[SlideOutputs]:
    bags = slides if isinstance(slides, ScoredBags) else ScoredBags(slides, is_frozen=False)
    parts = []
    waiting: list[Scored] = []
    for index in range(len(bags.examples)):
        yield progress
        with torch.no_grad():
            waiting.append(bags.score(network, index))
            is_large = len(waiting[-1].tile_logits) > PACK_TILES
            if is_large or len(waiting) == _SLIDES_AT_ONCE or index + 1 == len(bags.examples):
                parts += _outputs(network, waiting)
                waiting = []
    return SlideOutputs(*(torch.cat(column).cpu().double().numpy() for column in zip(*parts, strict=True)))


def _outputs(network: SlideNetwork, slides: Sequence[Scored]) -> list[tuple[Tensor, Tensor, Tensor]]:
    parts = []
    for run in fill_packs([len(scored.tile_logits) for scored in slides]):
        own = slides[run.start : run.stop]
        together = network.aggregate_together([scored.tiles for scored in own])
        votes = torch.stack([scored.vote_logits for scored in own])
        peaks = torch.stack([scored.tiles.evidence.max() for scored in own]).sigmoid()
        parts.append((network.mix(together.logits, together.plain_logits, votes), peaks, together.vectors))
    return parts
