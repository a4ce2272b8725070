"""MVH-MIL's backbone: a slide ViT whose feed-forward layers are mixtures of experts.

Its ablations SlideViT and SlideGHS have plain feed-forward layers. The paper gives no code and no sizes, so the paper's
size is taken to be ViT-B. Bags run one at a time, without padding, and the class token goes straight to the head.
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import VIT_B, ExpertSettings, FeedForwardSettings, Fusion
from napari_mvh.models.packs import Pack
from napari_mvh.nn import DenseAttention, MixtureOfExperts, sincos_positions
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.experts import Routed, feed_forward


class VitSettings(FeedForwardSettings):
    paper_size = VIT_B | {"learning_rate": 1e-4}
    training_defaults = {"epochs": 20, "patience": 6}  # it learns slowly, with no tile classifier to guide it

    depth: int = Field(2, ge=2, le=48)
    """Number of transformer blocks. The last one updates only the class token."""

    def build(self, problem: Problem) -> Aggregator:
        return Mvh(self, problem)


class MvhSettings(VitSettings, ExpertSettings):
    """MVH-MIL: a slide ViT with a mixture of experts and a hyperbolic head."""

    method: Literal["mvh"] = "mvh"
    fusion: Fusion = "add"


class SlideVitSettings(VitSettings):
    """MVH-MIL with neither experts nor the hyperbolic head."""

    method: Literal["slide-vit"] = "slide-vit"


class SlideMoweSettings(VitSettings, ExpertSettings):
    """MVH-MIL with experts, but without the hyperbolic head."""

    method: Literal["slide-mowe"] = "slide-mowe"


class SlideGhsSettings(VitSettings):
    """MVH-MIL with the hyperbolic head, but without experts."""

    method: Literal["slide-ghs"] = "slide-ghs"
    fusion: Fusion = "add"


class _Block(nn.Module):
    def __init__(self, settings: VitSettings) -> None:
        super().__init__()
        width = settings.width
        hidden = settings.width * settings.expert_ratio
        self.attention_norm = nn.LayerNorm(width, eps=1e-6)
        self.experts_norm = nn.LayerNorm(width, eps=1e-6)
        self.attention = DenseAttention(width, settings.heads)
        self.experts = (
            MixtureOfExperts(width, hidden, settings.experts, settings.top_k)
            if isinstance(settings, ExpertSettings)
            else feed_forward(width, hidden)
        )
        self.dropout = nn.Dropout(settings.dropout)

    def forward(
        self, tokens: Tensor, normed_context: Tensor | None = None, allowed: Tensor | None = None
    ) -> tuple[Tensor, Routed | None]:
        """Let `tokens` attend to each other and to `normed_context`, which is already normalised and is not updated.

        The mask `allowed` keeps the bags of a pack apart.
        """
        normed = self.attention_norm(tokens)
        context = normed if normed_context is None else torch.cat([normed, normed_context])
        attention = self.attention
        read = attention(context, normed) if allowed is None else attention.attend_within(context, normed, allowed)
        tokens = tokens + self.dropout(read)
        if not isinstance(self.experts, MixtureOfExperts):
            return tokens + self.dropout(map_rows(self.experts, self.experts_norm(tokens))), None
        routed = self.experts(self.experts_norm(tokens))  # MoWE, the paper's Eq. 1 to 6, in place of the ViT's MLP
        return tokens + self.dropout(routed.output), routed


class Mvh(Aggregator):
    """The slide ViT, read out through a class token. A bag without coordinates gets no positions."""

    def __init__(self, settings: VitSettings, problem: Problem) -> None:
        super().__init__()
        self.width = settings.width
        self.balance_weight = settings.balance_weight if isinstance(settings, ExpertSettings) else 0.0
        self.embed = nn.Linear(problem.feature_width, self.width)
        self.class_token = nn.Parameter(0.02 * torch.randn(1, self.width))
        self.blocks = nn.ModuleList(_Block(settings) for _ in range(settings.depth - 1))
        self.last_block = _Block(settings)
        self.norm = nn.LayerNorm(self.width, eps=1e-6)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)

    def encode(self, tiles: Tiles) -> Encoded:
        return self._through_blocks(self._with_positions(self.embed(tiles.features), tiles), 1)

    def _with_positions(self, tokens: Tensor, tiles: Tiles) -> Tensor:
        return tokens if tiles.cells is None else tokens + sincos_positions(tiles.cells, self.width)

    def _through_blocks(self, tokens: Tensor, bags: int, allowed: Tensor | None = None) -> Encoded:
        tokens = torch.cat([self.class_token.expand(bags, -1), tokens])
        routes = []
        balance = []
        for block in self.blocks:
            tokens, routed = block(tokens, allowed=allowed)
            if routed is not None:
                routes.append(routed.choices[bags:, 0])
                balance.append(routed.balance_loss)
        losses = {"balance": self.balance_weight * torch.stack(balance).mean()} if balance else {}
        return Encoded(self.last_block.attention_norm(tokens[bags:]), tokens[:bags], routes, losses)

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        assert encoded.other_tokens is not None
        # The tiles' tokens are not used after the last block, so only the class token passes through it.
        token, _ = self.last_block(encoded.other_tokens, encoded.tokens)
        return Pooled(self.norm(token[0]))

    def pool_pack(self, pack: Pack) -> tuple[Tensor, dict[str, Tensor]]:
        bags = len(pack.bags)
        tokens = torch.cat(list(map(self._with_positions, self.embed(pack.features).split(pack.sizes), pack.bags)))
        owners = torch.cat([torch.arange(bags, device=tokens.device), pack.owners])
        allowed = owners == owners[:, None]
        encoded = self._through_blocks(tokens, bags, allowed)
        class_tokens, _ = self.last_block(encoded.other_tokens, encoded.tokens, allowed[:bags])
        return self.norm(class_tokens), encoded.losses
