"""Trains one network. The loop is the same for every method."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from napari_mvh.errors import ModelError
from napari_mvh.metrics.history import Curve, Epoch
from napari_mvh.models.aggregator import Problem, TrainingSet
from napari_mvh.models.examples import Example, labelled_by_class, targets_of
from napari_mvh.models.method_settings import MethodSettings
from napari_mvh.models.network import SlideNetwork
from napari_mvh.progress import MainProgress, Notice, Progress, Steps
from napari_mvh.training.batch_losses import BatchLosses
from napari_mvh.training.checkpoint import Checkpoint, FitState
from napari_mvh.training.randomness import isolated, seed_torch
from napari_mvh.training.scored_bags import ScoredBags, predict_slides
from napari_mvh.training.settings import TrainingSettings
from napari_mvh.training.tile_fitting import TileFit
from napari_mvh.training.training_tiles import feature_statistics

_MIN_STEPS_PER_EPOCH = 16
_MAX_GRADIENT_NORM = 1.0


def warm_up() -> None:
    """Make a first optimiser, which spends seconds on imports in a new process."""
    torch.optim.AdamW([torch.zeros(1)])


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
    tile_weights: Mapping[str, Tensor] | None = None
    """The weights of a self-trained tile classifier that has already been fitted to these slides."""

    def run(self) -> Steps[tuple[SlideNetwork, Curve]]:
        return isolated(self._train(), self.device)

    def fit_tile_classifier(self) -> Steps[SlideNetwork]:
        """Run only the first stage of `run`, which fits the feature scales and the tile classifier."""

        def steps() -> Steps[SlideNetwork]:
            network = self._new_network()
            yield from self._prepare(network)
            return network

        return isolated(steps(), self.device)

    def _new_network(self) -> SlideNetwork:
        seed_torch(self.settings.seed, self.device)
        return SlideNetwork(self.method, self.problem).to(self.device)

    def _train(self) -> Steps[tuple[SlideNetwork, Curve]]:
        yield from self._check_needs()
        task = self.problem.task
        network = self._new_network()
        average = copy.deepcopy(network).eval()
        best = copy.deepcopy(network).eval()
        state = FitState(nn.ModuleDict({"now": network, "average": average, "best": best}), self._optimiser(network))
        if self.checkpoint is not None and self.checkpoint.restore(state):
            yield Notice(f"{self.name}: resuming after epoch {len(state.history)}.")
        else:
            yield from self._prepare(network)
            # Seeding again makes the rest independent of whether `tile_weights` were given.
            seed_torch(self.settings.seed, self.device)
            cohort = TrainingSet(
                labelled_by_class(self.training, task),
                labelled_by_class(self.validation, task),
                lambda bag: network.tensors(bag)[0],
                self.name,
            )
            yield from network.aggregator.fit_to_cohort(cohort, network.head)
            average.load_state_dict(network.state_dict())
        is_frozen = self.method.tile_training == "self-training"
        network.tile_classifier.requires_grad_(not is_frozen)
        losses = BatchLosses(task, self.settings, ScoredBags(self.training, is_frozen=is_frozen), self.device)
        validation = ScoredBags(self.validation, is_frozen=is_frozen)
        while not self._finished(state.history):
            number = len(state.history) + 1
            training_loss = yield from self._train_epoch(network, average, state.optimiser, number, losses)
            progress = MainProgress(self.name, number, self.settings.epochs)
            outputs = (yield from predict_slides(average, validation, progress)).outputs
            figures = task.validate(outputs, targets_of(self.validation))
            state.history.append(Epoch(number, training_loss, *figures))
            if self._kept_epoch(state.history) == number:
                best.load_state_dict(average.state_dict())
            if self.checkpoint is not None:
                self.checkpoint.save(state)
            yield self._curve(state.history)
        return best, self._curve(state.history)

    def _check_needs(self) -> Steps[None]:
        self.method.check_task(self.problem.task)
        if self.method.needs_coordinates:
            for example in (*self.training, *self.validation):
                yield Progress(f"{self.name}: checking coordinates")
                self.method.check_coordinates(example.name, present=example.load().layout is not None)

    def _optimiser(self, network: SlideNetwork) -> torch.optim.Optimizer:
        matrices = [p for p in network.parameters() if p.ndim > 1]
        others = [p for p in network.parameters() if p.ndim <= 1]
        groups: list[dict[str, Any]] = [{"params": matrices}, {"params": others, "weight_decay": 0.0}]
        return torch.optim.AdamW(groups, weight_decay=self.settings.weight_decay, fused=True)

    def _prepare(self, network: SlideNetwork) -> Steps[None]:
        stage = f"{self.name}: tile classifier"
        mean, std = yield from feature_statistics(self.training, f"{self.name}: feature scales")
        network.feature_mean.copy_(torch.from_numpy(mean))
        network.feature_std.copy_(torch.from_numpy(std))
        if self.tile_weights is not None:
            network.load_state_dict(self.tile_weights, strict=False)
        elif self.method.tile_training == "self-training":
            seed_torch(self.settings.seed, self.device)  # Every method then gets the same classifier.
            fit = TileFit(network, self.problem, self.settings, self.training, self.validation, stage)
            yield from fit.run()

    def _train_epoch(
        self,
        network: SlideNetwork,
        average: SlideNetwork,
        optimiser: torch.optim.Optimizer,
        number: int,
        losses: BatchLosses,
    ) -> Steps[float]:
        """Train one epoch, and return its mean loss."""
        settings = self.settings
        # Seeding each epoch anew makes a resumed run equal to an unbroken one.
        rng = np.random.default_rng([settings.seed, number])
        seed_torch(int(rng.integers(2**63)), self.device)
        passes = math.ceil(_MIN_STEPS_PER_EPOCH * settings.batch_size / len(self.training))
        order = np.concatenate([rng.permutation(len(self.training)) for _ in range(passes)])
        batches = np.array_split(order, math.ceil(len(order) / settings.batch_size))
        network.train().tile_classifier.train(self.method.tile_training == "max-pooling")
        total = 0.0
        parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        averaged = [
            kept for kept, own in zip(average.parameters(), network.parameters(), strict=True) if own.requires_grad
        ]
        for step, batch in enumerate(batches):
            optimiser.zero_grad()
            for slide_loss, extra_loss in losses.of(network, batch.tolist()):
                ((slide_loss + extra_loss) / len(batch)).backward()
                total += slide_loss.item()
                yield MainProgress(self.name, number - 1 + step / len(batches), settings.epochs)
            if not math.isfinite(total):
                raise ModelError(f"Training diverged in epoch {number}. Lower the setting learning_rate.")
            for group in optimiser.param_groups:
                group["lr"] = self._rate(number - 1 + (step + 1) / len(batches))
            nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM, foreach=True)
            optimiser.step()
            steps_done = (number - 1) * len(batches) + step
            get_ema_multi_avg_fn(min(settings.averaging, steps_done / (steps_done + 4)))(averaged, parameters, None)
        for kept, current in zip(average.buffers(), network.buffers(), strict=True):
            kept.copy_(current)
        return float(total / len(order))

    def _rate(self, epochs_done: float) -> float:
        settings = self.settings
        warmup = min(settings.warmup_epochs, settings.epochs / 2)
        if epochs_done < warmup:
            return settings.learning_rate * epochs_done / warmup
        cosine = (1 + math.cos(math.pi * (epochs_done - warmup) / (settings.epochs - warmup))) / 2
        return settings.learning_rate * (settings.final_rate_share + (1 - settings.final_rate_share) * cosine)

    def _kept_epoch(self, history: list[Epoch]) -> int:
        candidates = history[min(self.settings.first_kept_epoch, len(history)) - 1 :]
        if self.settings.keep_by == "auc":
            return max(candidates, key=lambda epoch: epoch.validation_auc or 0).number
        if self.settings.keep_by == "loss":
            return min(candidates, key=lambda epoch: epoch.validation_loss).number
        # The plain loss breaks ties among epochs that all separate a small validation set.
        return min(candidates, key=lambda epoch: epoch.calibrated_loss + 0.1 * epoch.validation_loss).number

    def _finished(self, history: list[Epoch]) -> bool:
        stale = len(history) - self._kept_epoch(history) if history else 0
        return len(history) >= self.settings.epochs or 0 < self.settings.patience <= stale

    def _curve(self, history: list[Epoch]) -> Curve:
        return Curve(self.name, list(history), self._kept_epoch(history))
