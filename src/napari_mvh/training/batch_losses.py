"""Computes the losses of a batch of training slides."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from napari_mvh.models.aggregator import Tiles
from napari_mvh.models.examples import UNKNOWN, targets_of
from napari_mvh.models.network import Scored, SlideNetwork
from napari_mvh.models.packs import PACK_TILES
from napari_mvh.models.tasks.interface import Task
from napari_mvh.training.scored_bags import ScoredBags
from napari_mvh.training.settings import TrainingSettings

Losses = tuple[Tensor, Tensor | float]
"""Two sums over some slides: the weighted losses that depend on their labels, and the losses that do not."""


class BatchLosses:
    def __init__(self, task: Task, settings: TrainingSettings, bags: ScoredBags, device: torch.device | str) -> None:
        self._task = task
        self._settings = settings
        self._bags = bags
        targets = targets_of(bags.examples)
        goals = task.goals(targets)
        self._goals = torch.as_tensor(goals, device=device)
        self._classes = task.classes_of(goals).tolist()
        self._weights = torch.as_tensor(task.slide_weights(targets), dtype=torch.float32, device=device)

    def of(self, network: SlideNetwork, batch: Sequence[int]) -> Iterator[Losses]:
        """Yield the losses for one pack of slides at a time, so that at most one large bag is in memory."""
        waiting: list[tuple[int, Scored, Tiles]] = []
        filled = 0
        for index in batch:
            scored = self._bags.score(network, index)
            sample = self._sample(scored.tiles)
            if waiting and filled + len(sample.features) > PACK_TILES:
                yield self._of_pack(network, waiting)
                waiting, filled = [], 0
            waiting.append((index, scored, sample))
            filled += len(sample.features)
            if len(scored.tile_logits) > PACK_TILES:
                yield self._of_pack(network, waiting)
                waiting, filled = [], 0
        if waiting:
            yield self._of_pack(network, waiting)

    def _of_pack(self, network: SlideNetwork, slides: Sequence[tuple[int, Scored, Tiles]]) -> Losses:
        rows = [index for index, _, _ in slides]
        goals, weights = self._goals[rows], self._weights[rows]
        together = network.aggregate_together([sample for _, _, sample in slides])
        loss = weights @ self._task.loss(together.logits, goals)
        for index, label_losses in zip(rows, together.label_losses, strict=False):
            loss = loss + self._weights[index] * sum(label_losses(self._classes[index]).values())
        extra = together.extra_loss
        if together.plain_logits is not None:  # Each branch has its own loss, so that their mean is an ensemble.
            loss = (loss + weights @ self._task.loss(together.plain_logits, goals)) / 2
        if network.settings.tile_training == "self-training":
            return loss, extra
        for index, scored, _ in slides:
            if (tile_labels := self._bags.examples[index].tile_labels) is not None:
                extra = extra + _annotation_loss(scored.tile_logits, torch.as_tensor(tile_labels))
        votes = torch.stack([scored.vote_logits for _, scored, _ in slides])
        # The weights are equal, as in Snuffy. A learned weight would drift to the branch that overfits.
        return (loss + weights @ self._task.loss(votes, goals)) / 2, extra

    def _sample(self, tiles: Tiles) -> Tiles:
        settings = self._settings
        count = min(len(tiles.features), settings.max_tiles)
        if not self._task.is_focal:  # Any part of a slide shows its subtype, whereas a lesion could be dropped.
            count = math.ceil(count * (1 - settings.tile_dropout * torch.rand(()).item()))
        if count == len(tiles.features):
            return tiles
        priorities = torch.rand(len(tiles.features), device=tiles.features.device)
        if self._task.is_focal:
            priorities[tiles.evidence.amax(1).topk(min(settings.kept_top_tiles, count // 2)).indices] = 1
        return tiles.take(priorities.topk(count).indices.sort().values)


def _annotation_loss(tile_logits: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-entropy of the annotated tiles, in which each class that occurs counts equally."""
    labels = labels.to(tile_logits.device).long()
    present = [label for label in labels.unique().tolist() if label != UNKNOWN]
    losses = [functional.cross_entropy(tile_logits[labels == label], labels[labels == label]) for label in present]
    return sum(losses, tile_logits.new_zeros(())) / max(1, len(losses))
