"""Fitting one network. The loop is the same for every method."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.arrays import Floats
from napari_mvh.errors import ModelError
from napari_mvh.metrics.classification import auc
from napari_mvh.metrics.history import Curve, Epoch
from napari_mvh.models.interface import Tiles
from napari_mvh.models.network import SlideNetwork
from napari_mvh.models.settings import MethodSettings
from napari_mvh.progress import Progress, Steps
from napari_mvh.training.calibration import balanced_loss, calibrated_loss
from napari_mvh.training.checkpoint import Checkpoint, FitState
from napari_mvh.training.cohort_fitting import fit_to_cohort
from napari_mvh.training.examples import UNKNOWN, Example, Problem, balancing_weights
from napari_mvh.training.settings import TrainingSettings
from napari_mvh.training.tile_fitting import TileFit
from napari_mvh.training.tile_pool import TilePool, feature_statistics

_MIN_STEPS_PER_EPOCH = 16
_MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Fit:
    """One network's training: what to learn, from which slides, and how."""

    problem: Problem
    method: MethodSettings
    settings: TrainingSettings
    training: Sequence[Example]
    validation: Sequence[Example]
    name: str = "Training"
    device: torch.device | str = "cpu"
    checkpoint: Checkpoint | None = None
    labelled_tiles: TilePool | None = None
    tile_weights: Mapping[str, Tensor] | None = None
    """A self-trained tile classifier that was fitted to these slides already."""

    def run(self) -> Steps[tuple[SlideNetwork, Curve]]:
        yield from self._check_needs()
        torch.manual_seed(self.settings.seed)
        shape = (self.problem.feature_width, len(self.problem.classes), self.problem.negative)
        network = SlideNetwork(self.method, *shape).to(self.device)
        average, best = copy.deepcopy(network).eval(), copy.deepcopy(network).eval()
        state = FitState(nn.ModuleDict({"now": network, "average": average, "best": best}), self._optimiser(network))
        if self.checkpoint is not None and self.checkpoint.restore(state):
            yield Progress(self.name, note=f"{self.name}: resuming after epoch {len(state.history)}.")
        else:
            yield from self.prepare(network)
            torch.manual_seed(self.settings.seed)  # the same from here on, whether or not a classifier was handed in
            yield from fit_to_cohort(network.aggregator, network, self.training, self.validation, self.name)
            average.load_state_dict(network.state_dict())
        network.tile_classifier.requires_grad_(self.method.tile_training == "max-pooling")
        evidence: dict[int, Tensor] = {}
        while not self._finished(state.history):
            number = len(state.history) + 1
            training_loss = yield from self._train_epoch(network, average, state.optimiser, number, evidence)
            progress = Progress(self.name, number, self.settings.epochs)
            state.history.append(Epoch(number, training_loss, *(yield from self._validate(average, progress))))
            if self._kept_epoch(state.history) == number:
                best.load_state_dict(average.state_dict())
            if self.checkpoint is not None:
                self.checkpoint.save(state)
            yield replace(progress, partial=self._curve(state.history))
        return best, self._curve(state.history)

    def _check_needs(self) -> Steps[None]:
        self.method.check_classes(len(self.problem.classes), has_negative=self.problem.negative is not None)
        if self.method.needs_coordinates:
            for example in (*self.training, *self.validation):
                yield Progress(f"{self.name}: checking coordinates")
                self.method.check_coordinates(example.name, present=example.load().layout is not None)

    def _optimiser(self, network: SlideNetwork) -> torch.optim.Optimizer:
        matrices = [p for p in network.parameters() if p.ndim > 1]
        others = [p for p in network.parameters() if p.ndim <= 1]
        groups: list[dict[str, Any]] = [{"params": matrices}, {"params": others, "weight_decay": 0.0}]
        return torch.optim.AdamW(groups, weight_decay=self.settings.weight_decay, fused=True)

    def prepare(self, network: SlideNetwork) -> Steps[None]:
        stage = f"{self.name}: tile classifier"
        mean, std = yield from feature_statistics(self.training, f"{self.name}: feature scales")
        network.feature_mean.copy_(torch.from_numpy(mean))
        network.feature_std.copy_(torch.from_numpy(std))
        if self.tile_weights is not None:
            network.load_state_dict(self.tile_weights, strict=False)
        elif self.method.tile_training == "self-training":
            torch.manual_seed(self.settings.seed)  # so that every method gets the same classifier
            fit = TileFit(network, self.problem, self.settings, self.training, self.validation, stage)
            yield from fit.run(self.labelled_tiles)

    def _train_epoch(
        self,
        network: SlideNetwork,
        average: SlideNetwork,
        optimiser: torch.optim.Optimizer,
        number: int,
        evidence: dict[int, Tensor],
    ) -> Steps[float]:
        """`evidence` remembers what a tile classifier that no longer learns made of each training slide."""
        settings = self.settings
        # Seeding each epoch anew makes a resumed run equal to an unbroken one.
        rng = np.random.default_rng([settings.seed, number])
        torch.manual_seed(int(rng.integers(2**63)))
        passes = math.ceil(_MIN_STEPS_PER_EPOCH * settings.batch_size / len(self.training))
        order = np.concatenate([rng.permutation(len(self.training)) for _ in range(passes)])
        batches = np.array_split(order, math.ceil(len(order) / settings.batch_size))
        weights = balancing_weights(self.training, len(self.problem.classes))
        network.train().tile_classifier.train(self.method.tile_training == "max-pooling")
        total = 0.0
        parameters = list(network.parameters())
        for step, batch in enumerate(batches):
            optimiser.zero_grad()
            for index in batch:
                example = self.training[index]
                yield Progress(self.name, number - 1 + step / len(batches), settings.epochs)
                slide_loss, extra_loss = self._losses(network, index, evidence)
                ((weights[example.label] * slide_loss + extra_loss) / len(batch)).backward()
                total += weights[example.label] * slide_loss.item()
            if not math.isfinite(total):
                raise ModelError(f"Training diverged in epoch {number}. Lower the setting learning_rate.")
            for group in optimiser.param_groups:
                group["lr"] = self._rate(number - 1 + (step + 1) / len(batches))
            nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM, foreach=True)
            optimiser.step()
            steps_done = (number - 1) * len(batches) + step
            _update_average(average, network, min(settings.averaging, steps_done / (steps_done + 4)))
        return float(total / len(order))

    def _losses(self, network: SlideNetwork, index: int, evidence: dict[int, Tensor]) -> tuple[Tensor, Tensor]:
        example = self.training[index]
        if index in evidence:
            return self._bag_losses(network, Tiles(*network.tensors(example.load()), evidence[index]), example.label)
        scored = network.score(example.load())
        bag_loss, extra = self._bag_losses(network, scored.tiles, example.label)
        if not scored.vote_logits.requires_grad:
            evidence[index] = scored.tiles.evidence
            return bag_loss, extra
        if example.tile_labels is not None:
            extra = extra + _annotation_loss(scored.tile_logits, torch.as_tensor(example.tile_labels))
        # Snuffy's equal weights. A learned weight drifts to the branch that overfits, and starves the other.
        return (bag_loss - scored.vote_logits.log_softmax(0)[example.label]) / 2, extra

    def _bag_losses(self, network: SlideNetwork, tiles: Tiles, label: int) -> tuple[Tensor, Tensor]:
        """The losses that depend on the label, and those that do not."""
        logits, encoded, pooled = network.aggregate(self._sample(tiles))
        loss = sum(pooled.label_losses(label).values(), -logits.log_softmax(0)[label])
        return loss, sum(encoded.losses.values(), torch.zeros_like(loss))

    def _sample(self, tiles: Tiles) -> Tiles:
        settings = self.settings
        count = min(len(tiles.features), settings.max_tiles)
        if self.problem.negative is None:  # any part of a slide shows its subtype, but not its lesion
            count = math.ceil(count * (1 - settings.tile_dropout * torch.rand(()).item()))
        if count == len(tiles.features):
            return tiles
        lots = torch.rand(len(tiles.features), device=tiles.features.device)
        if self.problem.negative is not None:
            lots[tiles.evidence.amax(1).topk(min(settings.kept_top_tiles, count // 2)).indices] = 1
        return tiles.take(lots.topk(count).indices.sort().values)

    def _rate(self, epochs_done: float) -> float:
        settings = self.settings
        warmup = min(settings.warmup_epochs, settings.epochs / 2)
        if epochs_done < warmup:
            return settings.learning_rate * epochs_done / warmup
        cosine = (1 + math.cos(math.pi * (epochs_done - warmup) / (settings.epochs - warmup))) / 2
        return settings.learning_rate * (settings.final_rate_share + (1 - settings.final_rate_share) * cosine)

    def _validate(self, network: SlideNetwork, progress: Progress) -> Steps[tuple[float, float, float | None]]:
        logs, _ = yield from predict_slides(network, self.validation, progress)
        labels = np.array([example.label for example in self.validation])
        return balanced_loss(np.exp(logs), labels), calibrated_loss(logs, labels), auc(labels, np.exp(logs))

    def _kept_epoch(self, history: list[Epoch]) -> int:
        candidates = history[min(self.settings.first_kept_epoch, len(history)) - 1 :]
        if self.settings.keep_by == "auc":
            return max(candidates, key=lambda epoch: epoch.validation_auc or 0).number
        if self.settings.keep_by == "loss":
            return min(candidates, key=lambda epoch: epoch.validation_loss).number
        # The plain loss decides among epochs that all separate a small validation set.
        return min(candidates, key=lambda epoch: epoch.calibrated_loss + 0.1 * epoch.validation_loss).number

    def _finished(self, history: list[Epoch]) -> bool:
        stale = len(history) - self._kept_epoch(history) if history else 0
        return len(history) >= self.settings.epochs or 0 < self.settings.patience <= stale

    def _curve(self, history: list[Epoch]) -> Curve:
        return Curve(self.name, list(history), self._kept_epoch(history))


def predict_slides(
    network: SlideNetwork, examples: Sequence[Example], progress: Progress
) -> Steps[tuple[Floats, Floats]]:
    """Each slide's log-probabilities, and its highest tile score for any finding."""
    logs, peaks = [], []
    for example in examples:
        yield progress
        with torch.no_grad():
            scored = network.score(example.load())
            logs.append(network(scored).log_probabilities.cpu().numpy())
            peaks.append(scored.tiles.evidence.max().sigmoid().item())
    return np.array(logs, np.float64), np.array(peaks)


def _annotation_loss(tile_logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy of the annotated tiles, with each class present counting equally."""
    labels = labels.to(tile_logits.device).long()
    present = [label for label in labels.unique().tolist() if label != UNKNOWN]
    losses = [functional.cross_entropy(tile_logits[labels == label], labels[labels == label]) for label in present]
    return sum(losses, tile_logits.new_zeros(())) / max(1, len(losses))


@torch.no_grad()
def _update_average(average: SlideNetwork, network: SlideNetwork, decay: float) -> None:
    torch.optim.swa_utils.get_ema_multi_avg_fn(decay)(list(average.parameters()), list(network.parameters()), None)
    for kept, current in zip(average.buffers(), network.buffers(), strict=True):
        kept.copy_(current)
