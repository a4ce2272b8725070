"""The training loop of every objective."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from napari_mvh.arrays import Pixels
from napari_mvh.encoders.runtimes.devices import has_fast_bf16
from napari_mvh.errors import CancelledError, CollapseError, EncoderError
from napari_mvh.progress import Notice, Progress, Steps, raise_if_cancelled
from napari_mvh.training.adaptation.collapse import CollapseWatch
from napari_mvh.training.adaptation.objective import Objective
from napari_mvh.training.adaptation.settings import LossCurve, Step
from napari_mvh.training.adaptation.views import Views
from napari_mvh.training.checkpoint import Checkpoint, FitState
from napari_mvh.training.randomness import seeded

_WARM_UP_SHARE = 0.1
_WEIGHT_DECAY = 0.04
_MAX_GRADIENT_NORM = 3.0
_NEW_WEIGHTS_RATE = 5e-4
_WATCHED_TILES = 64
_STEPS_BETWEEN_WATCHES = 50
_SECONDS_BETWEEN_SAVES = 30
_LEAST_PX_FOR_BF16 = 96
"""A smaller tile's views can shrink to one pixel before a strided convolution. For that, torch's CPU kernel in bfloat16
returns uninitialised memory as the gradient."""


class TileImages(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Pixels: ...


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    learning_rate: float
    """The encoder's peak rate. A head starts from random weights, so it gets at least `_NEW_WEIGHTS_RATE`."""
    seed: int

    def rate_share(self, step: int) -> float:
        warm_up = math.ceil(_WARM_UP_SHARE * self.steps)
        if step < warm_up:
            return (step + 1) / warm_up
        return (1 + math.cos(math.pi * (step - warm_up) / (self.steps - warm_up))) / 2

    def rows(self, step: int, tile_count: int) -> list[int]:
        epoch, place = divmod(step, tile_count // self.batch_size)
        order = np.random.default_rng([self.seed, epoch]).permutation(tile_count)
        return order[place * self.batch_size :][: self.batch_size].tolist()


def fit(
    objective: Objective, tiles: TileImages, schedule: Schedule, device: torch.device, checkpoint: Checkpoint
) -> Steps[list[float]]:
    """Train `objective` in place, from the checkpoint if it is of this run. Returns the loss of each step."""

    def load(rows: Sequence[int]) -> Tensor:
        return torch.from_numpy(np.stack([tiles[row] for row in rows])).to(device)

    objective.to(device)
    with seeded(schedule.seed, device=device):
        watched = load(np.unique(np.linspace(0, len(tiles) - 1, _WATCHED_TILES).astype(int)).tolist())
        watch = CollapseWatch(objective.outcome, Views(len(objective.network.mean), (1, 1), 0)(watched))
    optimiser = _optimiser(objective, schedule.learning_rate)
    state = FitState(_changing(objective), optimiser, entry=Step)
    if checkpoint.restore(state):
        yield Notice(f"Resuming after step {len(state.history)} of {schedule.steps}.")
    _allow_cancelling(objective)
    saved_at = time.monotonic()

    def save() -> None:
        checkpoint.save(FitState(_changing(objective), optimiser, state.history))

    try:
        for step in range(len(state.history), schedule.steps):
            rows = schedule.rows(step, len(tiles))
            # Each step has randomness of its own, so a resumed run repeats an undisturbed one.
            with seeded(schedule.seed, step, device=device):
                loss = _step(objective, optimiser, load(rows), schedule.rate_share(step))
            objective.after_step(step, schedule.steps)
            state.history.append(Step(loss))
            is_watched = (step + 1) % _STEPS_BETWEEN_WATCHES == 0 or step + 1 == schedule.steps
            if not math.isfinite(loss):
                _stop_collapsed(step, "the loss is not a number")
            if is_watched and (sign := watch.collapse() or objective.collapse()):
                _stop_collapsed(step, sign)
            if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                save()
                saved_at = time.monotonic()
            yield Progress("Adapting the encoder", step + 1, schedule.steps)
            yield LossCurve([entry.loss for entry in state.history], schedule.steps)
    except (GeneratorExit, CancelledError):
        save()
        raise
    except torch.OutOfMemoryError as error:
        raise EncoderError("The GPU ran out of memory. Lower the batch size, or choose a smaller encoder.") from error
    return [entry.loss for entry in state.history]


def _stop_collapsed(step: int, sign: str) -> None:
    advice = "No adapter was written. Lower the learning rate, or give more varied tiles."
    raise CollapseError(f"The training had collapsed by step {step + 1}: {sign}. {advice}")


def _step(objective: Objective, optimiser: torch.optim.Optimizer, tiles: Tensor, share: float) -> float:
    for group in optimiser.param_groups:
        group["lr"] = share * group["peak"]
    objective.train()
    backbone = objective.network.backbone
    backbone.train(any(parameter.requires_grad for parameter in backbone.parameters()))
    in_bf16 = has_fast_bf16(tiles.device) and len(objective.network.mean) >= _LEAST_PX_FOR_BF16
    with torch.enable_grad(), torch.autocast("cuda" if tiles.is_cuda else "cpu", torch.bfloat16, enabled=in_bf16):
        loss = objective(tiles)
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(objective.parameters(), _MAX_GRADIENT_NORM)
    optimiser.step()
    return loss.item()


def _optimiser(objective: Objective, rate: float) -> torch.optim.Optimizer:
    head = {id(parameter) for parameter in getattr(objective, "head", nn.Identity()).parameters()}
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for parameter in objective.parameters():
        if parameter.requires_grad:
            peak = max(rate, _NEW_WEIGHTS_RATE) if id(parameter) in head else rate
            groups.setdefault((peak, _WEIGHT_DECAY if parameter.ndim > 1 else 0), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": members, "peak": peak, "weight_decay": decay} for (peak, decay), members in groups.items()]
    )


def _changing(objective: Objective) -> nn.ModuleDict:
    """Wrap the tensors that a checkpoint holds, without copying them.

    The frozen weights, which may be gigabytes, stay out.
    """
    tensors = [nn.Parameter(tensor.detach(), requires_grad=False) for tensor in objective.changing()]
    return nn.ModuleDict({"changing": nn.ParameterList(tensors)})


def _allow_cancelling(objective: Objective) -> None:
    """Check for cancellation within the forward and the backward pass, since a step can take a minute on a CPU."""

    def stop_here(_module: nn.Module, _inputs: object, output: Tensor) -> None:
        raise_if_cancelled()
        if output.requires_grad:
            output.register_hook(lambda _gradient: raise_if_cancelled())

    for module in objective.modules():
        if isinstance(module, nn.LayerNorm | nn.BatchNorm2d):
            module.register_forward_hook(stop_here)
