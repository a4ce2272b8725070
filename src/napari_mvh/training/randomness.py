"""Gives each training a seeded random state of its own.

Torch's layers draw from one generator for the whole process. A training swaps its own state in for one step at a time,
so it neither reseeds its caller nor is disturbed by what the caller does between steps.
"""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from napari_mvh.progress import Steps

T = TypeVar("T")

_borrowed = threading.RLock()


def seed_torch(seed: int, device: torch.device | str = "cpu") -> None:
    """Seed the generators of the CPU and of this device. Call it only within `isolated` or `seeded`."""
    _set_states({each: torch.Generator(each).manual_seed(seed).get_state() for each in _devices(device)})


def isolated(steps: Steps[T], device: torch.device | str) -> Steps[T]:
    """Run `steps` with a random state of their own."""
    own = _states(device)
    with closing(steps):
        while True:
            with _restoring(device):
                _set_states(own)
                try:
                    event = next(steps)
                except StopIteration as end:
                    return end.value
                own = _states(device)
            yield event


@contextmanager
def seeded(*seeds: int, device: torch.device | str = "cpu") -> Iterator[None]:
    """Run a block with random numbers that depend on `seeds` alone. The block must not yield."""
    with _restoring(device):
        seed_torch(int(np.random.default_rng(seeds).integers(2**62)), device)
        yield


@contextmanager
def _restoring(device: torch.device | str) -> Iterator[None]:
    with _borrowed:
        before = _states(device)
        try:
            yield
        finally:
            _set_states(before)


def _devices(device: torch.device | str) -> set[torch.device]:
    return {torch.device("cpu"), torch.device(device)}


def _states(device: torch.device | str) -> dict[torch.device, Tensor]:
    return {
        each: torch.get_rng_state() if each.type == "cpu" else torch.get_device_module(each).get_rng_state(each)
        for each in _devices(device)
    }


def _set_states(states: dict[torch.device, Tensor]) -> None:
    for device, state in states.items():
        if device.type == "cpu":
            torch.set_rng_state(state)
        else:
            torch.get_device_module(device).set_rng_state(state, device)
