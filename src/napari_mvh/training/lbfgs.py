"""Minimises a smooth loss of a few parameters, which needs no batches and no learning rate."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from napari_mvh.progress import raise_if_cancelled


def minimise(loss: Callable[[], Tensor], parameters: Sequence[Tensor], iterations: int) -> None:
    optimiser = torch.optim.LBFGS(parameters, max_iter=iterations, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        raise_if_cancelled()
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value

    optimiser.step(step)
