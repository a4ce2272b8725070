"""The diagonal state-space layer S4D (Gu et al., 2022)."""

import math

import torch
from torch import Tensor, nn

from napari_mvh.nn.chunks import chunks_of_rows


def log_steps(channels: int) -> Tensor:
    """Draw the logarithms of step sizes from 0.001 to 0.1, so that channels remember over different spans."""
    return math.log(1e-3) + math.log(100) * torch.rand(channels)


class S4d(nn.Module):
    """A causal convolution as long as the bag, whose kernel comes from a linear system for each channel.

    Each channel follows x' = Ax + u, y = 2 Re Cx + Du, with the input u held constant over each step.
    """

    def __init__(self, width: int, modes: int) -> None:
        super().__init__()
        self.log_step = nn.Parameter(log_steps(width))
        # These are stored flat, because training applies weight decay to matrices, which would change the dynamics.
        self.log_damping = nn.Parameter(torch.full((width * modes,), math.log(0.5)))
        self.frequency = nn.Parameter(torch.tensor([math.pi * mode for mode in range(modes)] * width))
        self.read = nn.Parameter(torch.randn(width, modes, 2) * 0.5**0.5)
        self.skip = nn.Parameter(torch.randn(width))

    def forward(self, tokens: Tensor) -> Tensor:
        count, width = tokens.shape
        size = 1 << (2 * count - 1).bit_length()  # at least twice the bag's length, so the FFT does not wrap around
        poles = torch.complex(-self.log_damping.exp(), self.frequency).view(width, -1)
        rates = poles * self.log_step.exp()[:, None]
        # An input held over a step Δ adds (exp(ΔA) − 1) / A of itself to the state.
        weights = torch.view_as_complex(self.read) * torch.expm1(rates) / poles
        parts = []
        for part in chunks_of_rows(width, size):
            kernel = _kernel(weights[part], rates[part], count)
            spectrum = torch.fft.rfft(tokens.T[part], size) * torch.fft.rfft(kernel, size)
            parts.append(torch.fft.irfft(spectrum, size)[:, :count].T.contiguous())
        return torch.cat(parts, dim=1) + tokens * self.skip


def _kernel(weights: Tensor, rates: Tensor, length: int) -> Tensor:
    """Compute the convolution's kernel, 2 Re Σ weight·exp(rate·lag), for each channel and each lag below `length`."""
    # With lag = coarse + fine, it takes 2√length exponentials instead of `length`.
    side = math.isqrt(length - 1) + 1
    lags = torch.arange(side, device=rates.device)
    fine = _exp(rates, lags)
    coarse = weights[..., None] * _exp(rates, lags * side)
    # Re(ab) = Re a · Re b − Im a · Im b, summed over the modes by one real product of matrices.
    product = torch.cat([coarse.real, -coarse.imag], dim=1).mT @ torch.cat([fine.real, fine.imag], dim=1)
    return 2 * product.flatten(1)[:, :length]


def _exp(rates: Tensor, lags: Tensor) -> Tensor:
    """Compute exp(rate·lag) with real functions, which are several times as fast as the complex exponential."""
    size = (rates.real[..., None] * lags).exp()
    angle = rates.imag[..., None] * lags
    return torch.complex(size * angle.cos(), size * angle.sin())
