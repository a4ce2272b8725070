"""MVH-MIL's Mixture of WSI Experts (Eq. 1 to 6)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.gelu import Gelu


def feed_forward(width: int, hidden: int, activation: type[nn.Module] = Gelu) -> nn.Sequential:
    """Build a transformer's two-layer feed-forward network (Eq. 1). Each expert is such a network."""
    return nn.Sequential(nn.Linear(width, hidden), activation(), nn.Linear(hidden, width))


class Routed(NamedTuple):
    """What a mixture of experts returns."""

    output: Tensor
    """The mixed output of the experts, as (tiles, width)."""
    choices: Tensor
    """The experts chosen for each tile, best first, as (tiles, top_k)."""
    balance_loss: Tensor
    """K·Σ fᵢPᵢ (Eq. 6), where f is an expert's share of choices and P its mean probability. Even routing gives 1."""


class MixtureOfExperts(nn.Module):
    """A feed-forward layer in which a router sends each token through a few of several experts (MVH-MIL, Eq. 1 to 6).

    Args:
        width: The width of the tokens.
        hidden: The width inside each expert.
        experts: How many experts there are, K.
        top_k: How many of them each token passes through, k. With 1, every weight of Eq. 4 is 1, and only the balance
            loss trains the router.

    Raises:
        ValueError: If `top_k` is not from 1 to `experts`.
    """

    def __init__(self, width: int, hidden: int, experts: int = 4, top_k: int = 2) -> None:
        super().__init__()
        if not 1 <= top_k <= experts:
            raise ValueError(f"top_k must be from 1 to the {experts} experts, not {top_k}.")
        self.top_k = top_k
        self.router = nn.Linear(width, experts, bias=False)
        self.experts = nn.ModuleList(feed_forward(width, hidden) for _ in range(experts))

    def forward(self, tokens: Tensor) -> Routed:
        """Send each token to its experts, and mix their outputs.

        Args:
            tokens: (tiles, width).

        Returns:
            A named tuple of the `output` (tiles, width), each token's `choices` of experts (tiles, top_k), and the
            scalar `balance_loss`, which training adds so that the router does not settle on a few experts.
        """
        logits = self.router(tokens)  # Eq. 2
        top_logits, choices = logits.topk(self.top_k, dim=1)  # Eq. 3
        counts = torch.bincount(choices.flatten(), minlength=len(self.experts))
        answers = self._run_experts(tokens, choices, counts)
        weights = top_logits.softmax(1)  # Eq. 4: over the chosen experts only
        output = (answers * weights.unsqueeze(2)).sum(1)  # Eq. 5

        # Eq. 6. Counts have no gradient, so the router learns through the probabilities, which are over all experts.
        # The factor K makes even routing cost 1 for any number of experts. The weight α is left to the caller.
        shares = counts / choices.numel()
        mean_probabilities = logits.softmax(1).mean(0)
        balance_loss = len(self.experts) * (shares * mean_probabilities).sum()
        return Routed(output, choices, balance_loss)

    def _run_experts(self, tokens: Tensor, choices: Tensor, counts: Tensor) -> Tensor:
        """Run each token through its chosen experts, and return the outputs as (tiles, top_k, width)."""
        # Sorting the choices by expert lets each expert be called once, on only its own tokens.
        by_expert = choices.flatten().argsort(stable=True)
        token_rows = by_expert // self.top_k
        inputs = tokens.index_select(0, token_rows).split(counts.tolist())
        outputs = [map_rows(expert, rows) for expert, rows in zip(self.experts, inputs, strict=True) if len(rows)]
        # Unlike `index_add`, gathering is deterministic on a GPU.
        by_token = torch.cat(outputs).index_select(0, by_expert.argsort())
        return by_token.view(len(tokens), self.top_k, -1)
