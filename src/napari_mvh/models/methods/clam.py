"""CLAM (Lu et al., 2021): gated attention pooling, with a loss that sets the most and least attended tiles apart.

The clustering loss is a cross-entropy, not the smooth SVM. A bag too small for both sets gives half its tiles to each.
There is no dropout inside the attention. A cohort without a negative class gets the loss for subtyping.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.models.baselines.settings import ClamSettings
from napari_mvh.models.interface import Aggregator, Encoded, Pooled, Sizes, Tiles
from napari_mvh.nn.pooling import AttentionScorer, Embedding


class Clam(Aggregator):
    def __init__(self, settings: ClamSettings, sizes: Sizes) -> None:
        super().__init__()
        self.width, self.settings, self.sizes = settings.width, settings, sizes
        branches = sizes.classes if settings.branch_per_class else 1
        self.embed = Embedding(sizes.feature_width, self.width, settings.dropout)
        self.scorer = AttentionScorer(self.width, settings.attention_width, branches=branches)
        self.clusterers = nn.ModuleList(nn.Linear(self.width, 2) for _ in range(sizes.classes))

    def encode(self, tiles: Tiles) -> Encoded:
        return Encoded(self.embed(tiles.features))

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        tokens = encoded.tokens
        logits = self.scorer(tokens)
        attention, losses = logits.softmax(0), partial(self._clustering_loss, tokens, logits)
        if self.settings.branch_per_class:
            return Pooled(attention.T @ tokens, attention[:, self.sizes.findings], losses)
        return Pooled(attention @ tokens, attention, losses)

    def logits(self, pooled: Pooled, head: nn.Module) -> Tensor:
        """With several branches, each class takes its logit from its own."""
        return head(pooled.vector).diagonal() if self.settings.branch_per_class else head(pooled.vector)

    def _clustering_loss(self, tokens: Tensor, attention: Tensor, label: int) -> dict[str, Tensor]:
        count = min(self.settings.clustered_tiles, len(tokens) // 2)
        if not count:
            return {}
        losses = []
        for index in range(self.sizes.classes) if self.sizes.negative is None else [label]:
            order = (attention[:, index] if self.settings.branch_per_class else attention).argsort(descending=True)
            rows = torch.cat([order[:count], order[-count:]]) if index == label else order[:count]
            targets = torch.zeros_like(rows)
            targets[:count] = index == label
            losses.append(functional.cross_entropy(self.clusterers[index](tokens.index_select(0, rows)), targets))
        return {"clustering": (1 / self.settings.bag_weight - 1) * torch.stack(losses).mean()}
