"""Attention pooling, after Ilse, Tomczak and Welling (2018)."""

import torch
from torch import Tensor, nn

from napari_mvh.nn.chunks import map_rows


class Embedding(nn.Sequential):
    """The first layer of most pooling methods: linear, ReLU and dropout."""

    def __init__(self, feature_width: int, width: int, dropout: float, *, bias: bool = True) -> None:
        super().__init__(nn.Linear(feature_width, width, bias=bias), nn.ReLU(), nn.Dropout(dropout))

    def forward(self, features: Tensor) -> Tensor:
        return map_rows(super().forward, features)


class AttentionScorer(nn.Module):
    """Gives each token an attention logit for each of `branches`: wᵀ tanh(Vh), or wᵀ (tanh(Vh) · σ(Uh)) if gated."""

    def __init__(self, width: int, hidden: int, *, gated: bool = True, branches: int = 1) -> None:
        super().__init__()
        self.content = nn.Linear(width, hidden)
        self.gate = nn.Linear(width, hidden) if gated else None
        self.score = nn.Linear(hidden, branches)

    def forward(self, tokens: Tensor) -> Tensor:
        return map_rows(self._logits, tokens)

    def _logits(self, tokens: Tensor) -> Tensor:
        hidden = torch.tanh(self.content(tokens))
        if self.gate is not None:
            hidden = hidden * torch.sigmoid(self.gate(tokens))
        return self.score(hidden).squeeze(-1)
