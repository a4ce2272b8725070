"""Snuffy's sparse attention with MVH-MIL's experts.

There are no position encodings, so a lesion's position cannot affect the answer. Its shape enters through the tile
classifier, which looks at neighbours. The slide is pooled by attention, because a mean would dilute a small lesion.

In a detector, the tile classifier guides the transformer: its evidence is added to each token and to the pooling
logits. Guidance is off for subtypers, and for detectors with small bags and no coordinates. There the tile classifier
partly memorises the training slides, and the transformer would learn to repeat it.

Without guidance, the transformer overfits a few hundred slides sooner than plain attention pooling does. A plain ABMIL
is then trained beside it, and gets more weight than the transformer.
"""

from collections.abc import Sequence
from typing import Literal, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import Depth, Dropout, ExpertSettings, Fusion, Share
from napari_mvh.models.packs import Pack
from napari_mvh.nn import MixtureOfExperts, SparseAttention
from napari_mvh.nn.attention.sparse import top_tiles, with_random_tiles
from napari_mvh.nn.experts import Routed
from napari_mvh.nn.gelu import Gelu
from napari_mvh.nn.pooling import AttentionScorer

_EVIDENCE_SPAN = 4.0
"""Log-odds up to about this size reach the tokens in proportion, and larger ones saturate."""
_FIRST_GATE = 0.1
"""The initial weight of attention and experts. At full strength they would overfit before the pooling has learned."""
_SHORT_BAG_TILES = 64


class MvhSnuffySettings(ExpertSettings):
    """Snuffy's sparse attention with MVH-MIL's experts and hyperbolic head."""

    own_tile_score = "attention"
    training_defaults = {"epochs": 4, "patience": 2}
    follows_cohort = ("tile_guidance", "tile_vote", "plain_vote", "tile_hidden", "width", "heads")

    method: Literal["mvh-snuffy"] = "mvh-snuffy"
    depth: Depth = 1
    """Number of transformer blocks."""
    top_tiles: int = Field(32, ge=1, le=4096)
    """Number of highest-scoring tiles that all tiles attend to (Snuffy's class-related global tiles)."""
    random_tiles: int = Field(32, ge=0, le=4096)
    """Number of random tiles that all tiles attend to."""
    fusion: Fusion = "add"
    dropout: Dropout = 0.25
    tile_vote: Share = 0.5
    tile_guidance: bool = True
    """In a detector, pass the tile classifier's scores to the transformer."""

    def suited_to(self, problem: Problem) -> Self:
        is_short = (problem.typical_tiles or _SHORT_BAG_TILES) < _SHORT_BAG_TILES
        if problem.task.is_focal and (problem.has_coordinates or not is_short):
            return self
        # The weaker the signal, the more weight a score's linear tile model deserves. It is weakest for survival.
        tile_vote = 0.75 if problem.task.is_of_patients else 0.5 if problem.task.is_score else 0.0
        suited = {"tile_guidance": False, "tile_vote": tile_vote, "plain_vote": 0.75}
        if is_short:  # a cohort of a few thousand tiles cannot support a larger network
            suited |= {"tile_hidden": 0, "width": 64, "heads": 2}
        return self.model_copy(update={name: suited[name] for name in suited.keys() - self.model_fields_set})

    def build(self, problem: Problem) -> Aggregator:
        return MvhSnuffy(self, problem)


class _Block(nn.Module):
    def __init__(self, settings: MvhSnuffySettings) -> None:
        super().__init__()
        width = settings.width
        self.attention = SparseAttention(width, settings.heads)
        self.norm = nn.LayerNorm(width)
        self.experts = MixtureOfExperts(width, width * settings.expert_ratio, settings.experts, settings.top_k)
        self.gates = nn.Parameter(torch.full((2,), _FIRST_GATE))

    def forward(self, tokens: Tensor, global_tiles: Tensor, owners: Tensor | None) -> tuple[Tensor, Routed]:
        if owners is None:
            attended = self.attention(tokens, global_tiles)
        else:
            attended = self.attention.within_bags(tokens, owners, global_tiles)
        tokens = torch.lerp(tokens, attended, self.gates[0])
        routed = self.experts(self.norm(tokens))
        return tokens + self.gates[1] * routed.output, routed


class MvhSnuffy(Aggregator):
    def __init__(self, settings: MvhSnuffySettings, problem: Problem) -> None:
        super().__init__()
        self.width = settings.width
        self.settings = settings
        self.is_guided = problem.task.is_focal and settings.tile_guidance
        self.embed = nn.Sequential(nn.Linear(problem.feature_width, self.width), Gelu(), nn.Dropout(settings.dropout))
        self.embed_evidence = nn.Linear(len(problem.task.findings), self.width, bias=False) if self.is_guided else None
        self.blocks = nn.ModuleList(_Block(settings) for _ in range(settings.depth))
        self.norm = nn.LayerNorm(self.width)
        self.scorer = AttentionScorer(self.width, self.width // 2)

    def encode(self, tiles: Tiles) -> Encoded:
        return self._encode(tiles, [tiles], None)

    def _encode(self, tiles: Tiles | Pack, bags: Sequence[Tiles], owners: Tensor | None) -> Encoded:
        tokens = self.embed(tiles.features)
        if self.embed_evidence is not None:
            tokens = tokens + self.embed_evidence(torch.tanh(tiles.evidence / _EVIDENCE_SPAN))
        routes = []
        balance = []
        for block in self.blocks:
            tokens, routed = block(tokens, self._global_tiles(bags), owners)
            routes.append(routed.choices[:, 0])
            balance.append(routed.balance_loss)
        losses = {"balance": self.settings.balance_weight * torch.stack(balance).mean()}
        return Encoded(self.norm(tokens), routes=routes, losses=losses)

    def _global_tiles(self, bags: Sequence[Tiles]) -> Tensor:
        settings = self.settings
        chosen = []
        start = 0
        for bag in bags:
            size = len(bag.features)
            if size <= settings.top_tiles + settings.random_tiles:
                chosen.append(torch.arange(start, start + size, device=bag.features.device))
            else:
                top = top_tiles(bag.evidence, settings.top_tiles)
                chosen.append(start + with_random_tiles(top, size, settings.random_tiles, bag.generator))
            start += size
        return torch.cat(chosen)

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        attention = self._attention_logits(encoded, tiles).softmax(0)
        return Pooled(attention @ encoded.tokens, attention)

    def pool_pack(self, pack: Pack) -> tuple[Tensor, dict[str, Tensor]]:
        encoded = self._encode(pack, pack.bags, pack.owners)
        return pack.attention(self._attention_logits(encoded, pack)) @ encoded.tokens, encoded.losses

    def _attention_logits(self, encoded: Encoded, tiles: Tiles | Pack) -> Tensor:
        logits = self.scorer(encoded.tokens)
        return logits + tiles.evidence.amax(1) if self.is_guided else logits
