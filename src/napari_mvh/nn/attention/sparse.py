"""Snuffy's sparse attention, linear in the number of tiles in both time and memory."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.nn.attention.dense import MultiHead
from napari_mvh.nn.chunks import chunks


class SparseAttention(MultiHead):
    """A pre-norm residual layer: it returns tokens + attention(LayerNorm(tokens)).

    `definition` is the paper's Definition 1: global tiles attend to all tiles; the others attend to the global tiles
    and to themselves. `released` is the authors' code, in which every tile is softly assigned to a global tile, each
    global tile receives the sum of the values assigned to it, and the others are left as they are.
    """

    def __init__(
        self, width: int, heads: int, form: Literal["definition", "released"] = "definition", dropout: float = 0.0
    ) -> None:
        super().__init__(width, heads)
        self.form = form
        self.norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)
        self.scale = (width // heads) ** -0.5

    def forward(self, tokens: Tensor, global_tiles: Tensor) -> Tensor:
        """`global_tiles` holds the distinct row numbers of Λ."""
        if self.form == "released":
            return self._as_released(tokens, global_tiles)
        if len(global_tiles) == len(tokens):  # nothing is left out, so the fused dense kernel gives the same
            queries, keys, values = (part[None] for part in self._project(tokens))
            dropout = self.dropout.p if self.training else 0.0
            read = functional.scaled_dot_product_attention(queries, keys, values, dropout_p=dropout, scale=1.0)
            return tokens + self.merge(read[0])
        return self._as_defined(tokens, global_tiles)

    def _project(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        normal = self.norm(tokens)
        return self.split(self.query(normal)) * self.scale, self.split(self.key(normal)), self.split(self.value(normal))

    def _as_defined(self, tokens: Tensor, global_tiles: Tensor) -> Tensor:
        global_queries, global_keys, global_values = self._project(tokens[global_tiles])
        result = torch.empty_like(tokens)
        # The global tiles' softmax runs over all tiles, so it is gathered chunk by chunk with its log-sum-exp.
        gathered = torch.zeros_like(global_values)
        log_mass = global_values.new_full((self.heads, len(global_tiles), 1), -torch.inf)
        for part in chunks(len(tokens)):
            queries, keys, values = self._project(tokens[part])
            scores = torch.cat([queries @ global_keys.mT, (queries * keys).sum(2, keepdim=True)], dim=2)
            weights = self.dropout(scores.softmax(2))
            result[part] = tokens[part] + self.merge(weights[..., :-1] @ global_values + weights[..., -1:] * values)

            scores = global_queries @ keys.mT
            new_log_mass = torch.logaddexp(log_mass, scores.logsumexp(2, keepdim=True))
            gathered = gathered * (log_mass - new_log_mass).exp() + self.dropout((scores - new_log_mass).exp()) @ values
            log_mass = new_log_mass
        result[global_tiles] = tokens[global_tiles] + self.merge(gathered)
        return result

    def _as_released(self, tokens: Tensor, global_tiles: Tensor) -> Tensor:
        keys = self.split(self.key(tokens[global_tiles]))  # not normalised, as in the authors' code
        gathered = torch.zeros_like(keys)
        for part in chunks(len(tokens)):
            normal = self.norm(tokens[part])
            assignments = (self.split(self.query(normal)) * self.scale @ keys.mT).softmax(2)
            gathered = gathered + self.dropout(assignments).mT @ self.split(self.value(normal))
        return tokens.index_add(0, global_tiles, self.merge(gathered))


def top_tiles(class_scores: Tensor, count: int) -> Tensor:
    """The class-related global tiles: exactly min(count, tiles), taking each class's best in turn."""
    if class_scores.shape[1] == 1:
        return class_scores[:, 0].argsort(descending=True, stable=True)[:count]
    best_rank = class_scores.argsort(dim=0, descending=True, stable=True).argsort(dim=0).amin(1)
    return best_rank.argsort(stable=True)[:count]


def with_random_tiles(top: Tensor, tiles: int, count: int, generator: torch.Generator | None) -> Tensor:
    """`top` and up to `count` of the other tiles. Drawn on the CPU, so that every device gets the same."""
    if len(top) + count >= tiles:
        return torch.arange(tiles, device=top.device)
    order = torch.randperm(tiles, generator=generator)[: len(top) + count].to(top.device)
    return torch.cat([top, order[~torch.isin(order, top)][:count]])
