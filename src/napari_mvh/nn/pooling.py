"""Attention pooling, after Ilse, Tomczak and Welling (2018)."""

import torch
from torch import Tensor, nn


class AttentionScorer(nn.Module):
    """One logit for each token: wᵀ tanh(Vh), times σ(Uh) when gated."""

    def __init__(self, width: int, hidden: int, *, gated: bool = True) -> None:
        super().__init__()
        self.content = nn.Linear(width, hidden)
        self.gate = nn.Linear(width, hidden) if gated else None
        self.score = nn.Linear(hidden, 1)

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = torch.tanh(self.content(tokens))
        if self.gate is not None:
            hidden = hidden * torch.sigmoid(self.gate(tokens))
        return self.score(hidden).squeeze(-1)
