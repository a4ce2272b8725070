"""AdaptFormer's adapter (Chen et al. 2022), which Snuffy trains in place of a ViT's own weights."""

import threading

from torch import Tensor, nn

_MLP_NORMS = ("norm2", "layernorm_after", "layer_norm2")
"""What timm and transformers call the normalisation in front of a block's MLP."""
_mlp_input = threading.local()
"""Passes x from a block's first hook to its second. It is thread-local, since several threads may run one network."""


class Adapter(nn.Module):
    """A small trainable branch beside a frozen layer: s · Up(Dropout(ReLU(Down(x)))) (Snuffy, section 4.1).

    Up starts at zero, so a fresh adapter adds nothing and training starts at the pretrained network.

    Args:
        width: The width of the tokens.
        bottleneck: The width between Down and Up.
        scale: The fixed factor s.
        dropout: The share of the bottleneck that is dropped in training.
    """

    def __init__(self, width: int, bottleneck: int, scale: float, dropout: float = 0.1) -> None:
        super().__init__()
        self.down = nn.Linear(width, bottleneck)
        self.up = nn.Linear(bottleneck, width)
        self.dropout = nn.Dropout(dropout)
        self.scale = scale
        for parameter in (self.down.bias, self.up.weight, self.up.bias):
            nn.init.zeros_(parameter)

    def forward(self, tokens: Tensor) -> Tensor:
        """Compute what the adapter adds to (..., width) tokens. The result does not include the tokens themselves."""
        return self.scale * self.up(self.dropout(self.down(tokens).relu()))

    @classmethod
    def beside_mlp(cls, block: nn.Module, bottleneck: int, scale: float) -> "Adapter":
        """Attach a new adapter to `block`, which then computes x + MLP(LN(x)) + adapter(x) after its attention.

        The adapter is attached by hooks, so the block keeps its class and the names of its weights.

        Args:
            block: A transformer block of timm or transformers.
            bottleneck: The width between Down and Up.
            scale: The fixed factor s.

        Returns:
            The adapter, which the caller keeps: it is not among the block's modules.

        Raises:
            ValueError: If the block has no layer normalisation in front of an MLP.
        """
        norm = next((getattr(block, name) for name in _MLP_NORMS if hasattr(block, name)), None)
        if not isinstance(norm, nn.LayerNorm):
            raise ValueError(f"a {type(block).__name__} is not a transformer block")
        adapter = cls(norm.normalized_shape[0], bottleneck, scale)
        norm.register_forward_pre_hook(_note_input)
        block.register_forward_hook(adapter._add_to_output)
        return adapter

    def _add_to_output(self, _block: nn.Module, _inputs: object, output: Tensor) -> Tensor:
        tokens = _mlp_input.tokens
        del _mlp_input.tokens  # otherwise the last batch would stay in memory
        return output + self(tokens)


def _note_input(_norm: nn.Module, inputs: tuple[Tensor]) -> None:
    _mlp_input.tokens = inputs[0]
