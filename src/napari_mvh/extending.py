"""The names that another package needs in order to add a method or an encoder. docs/reference.md has an example."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from napari_mvh.encoders.catalogue.entry import Architecture, CatalogueEntry, FixedInput, Normalisation, Pin
from napari_mvh.models.method_settings import MethodSettings

if TYPE_CHECKING:
    from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles

__all__ = [
    "Aggregator",
    "Architecture",
    "CatalogueEntry",
    "Encoded",
    "FixedInput",
    "MethodSettings",
    "Normalisation",
    "Pin",
    "Pooled",
    "Problem",
    "Tiles",
]


def __getattr__(name: str) -> Any:
    """Load the torch names on first use, so that a module which only describes an encoder loads no torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("napari_mvh.models.aggregator"), name)
