"""Mamba's selective scan (Gu and Dao, 2023), without its CUDA kernels."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.nn.chunks import chunks_of_rows
from napari_mvh.nn.s4d import log_steps

_TAPS = 4


def _scan_in_place(decays: Tensor, states: Tensor) -> Tensor:
    """Turn the inputs in `states` into the states of `recurrence`, in a logarithmic number of passes.

    It solves every second step as a problem of half the length, then fills in the steps between.
    """
    if len(states) > 1:
        states[1::2].addcmul_(decays[1::2], states[:-1:2])
        _scan_in_place(decays[1::2] * decays[:-1:2], states[1::2])
        states[2::2].addcmul_(decays[2::2], states[1:-1:2])
    return states


class _Recurrence(torch.autograd.Function):
    """`recurrence` with a custom gradient, which runs it backwards. That is far cheaper than tracing each step."""

    @staticmethod
    def forward(context: Any, decays: Tensor, inputs: Tensor) -> Tensor:
        states = _scan_in_place(decays, inputs.clone())
        context.save_for_backward(decays, states)
        return states

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        decays, states = context.saved_tensors
        of_inputs = _scan_in_place(decays.roll(-1, 0).flip(0), gradient.flip(0)).flip(0)
        of_decays = torch.zeros_like(decays)
        torch.mul(of_inputs[1:], states[:-1], out=of_decays[1:])
        return of_decays, of_inputs


def recurrence(decays: Tensor, inputs: Tensor) -> Tensor:
    """Compute hₜ = decayₜ·hₜ₋₁ + inputₜ along the first axis, starting from h = 0."""
    return _Recurrence.apply(decays, inputs)


class SelectiveScan(nn.Module):
    """A short causal convolution, then a state-space layer whose step, input and output weights depend on the token."""

    def __init__(self, channels: int, states: int, step_rank: int) -> None:
        super().__init__()
        self.sizes = [step_rank, states, states]
        self.taps = nn.Parameter(torch.rand(_TAPS, channels) - 0.5)
        self.tap_bias = nn.Parameter(torch.zeros(channels))
        self.select = nn.Linear(channels, sum(self.sizes), bias=False)
        self.step = nn.Linear(step_rank, channels)
        self.step.bias = nn.Parameter(log_steps(channels))  # for such small steps, softplus is nearly exp
        # This is stored flat, because training applies weight decay to matrices, which would change the dynamics.
        log_dampings = [math.log(1 + state) for state in range(states) for _ in range(channels)]
        self.log_damping = nn.Parameter(torch.tensor(log_dampings))
        self.skip = nn.Parameter(torch.ones(channels))

    def forward(self, tokens: Tensor) -> Tensor:
        poles = -self.log_damping.exp().view(-1, tokens.shape[1])
        padded = functional.pad(tokens, (0, 0, _TAPS - 1, 0))
        outputs = []
        state = None
        for part in chunks_of_rows(len(tokens), poles.numel()):
            signal = self._convolve(padded[part.start : part.stop + _TAPS - 1])
            step, write, read = self.select(signal).split(self.sizes, dim=1)
            step = functional.softplus(self.step(step))
            # A long step forgets the past and takes in the token, and a short step ignores the token.
            decays = (step[:, None] * poles).exp()
            inputs = write[:, :, None] * (step * signal)[:, None]
            if state is not None:  # continue from the last state of the chunk before
                inputs[0] += decays[0] * state
            states = recurrence(decays, inputs)
            state = states[-1]
            outputs.append((read[:, :, None] * states).sum(1) + self.skip * signal)
        return torch.cat(outputs)

    def _convolve(self, padded: Tensor) -> Tensor:
        count = len(padded) - _TAPS + 1
        shifted = (padded[lag : lag + count] * tap for lag, tap in enumerate(self.taps))
        return functional.silu(sum(shifted, self.tap_bias))
