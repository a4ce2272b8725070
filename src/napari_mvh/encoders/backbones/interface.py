"""The interface of all backbones: normalised pixels go in, and tokens or a feature map come out."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

NO_POOLING = "This encoder has no pooling of its own. Use the pooling 'cls' or 'mean'."


class Backbone(nn.Module, ABC):
    model: Any
    """The library's own module."""
    prefix_tokens: int

    @property
    def blocks(self) -> list[nn.Module]:
        """The blocks that are run, if the network is a plain sequence of them, as a ViT is."""
        sequences = dict(self.model.named_modules())
        names = ("blocks", "layers", "layer", "encoder.layer", "encoder.layers", "vision_model.encoder.layers")
        return next((list(sequences[name]) for name in names if name in sequences), [])

    @abstractmethod
    def own_pooling(self, pixels: Tensor) -> Tensor:
        """Return one vector for each image, pooled as the network does for its own head."""


def require_layer(layer: int, count: int, unit: str) -> None:
    if layer > count:
        raise ValueError(f"it has only {count} {unit}")


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Silence transformers, which would print a table of unused weights when blocks are left out on purpose."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
