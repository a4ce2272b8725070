"""Whole-slide analysis with multiple-instance models. The names in `__all__` are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_mvh.api import adapt, analyse, analyse_many, compare, embed, evaluate, train
    from napari_mvh.errors import MvhError
    from napari_mvh.results.analysis import Analysis
    from napari_mvh.slides.opening import open_slide

__all__ = [
    "Analysis",
    "MvhError",
    "adapt",
    "analyse",
    "analyse_many",
    "compare",
    "embed",
    "evaluate",
    "open_slide",
    "train",
]

_HOMES = {"Analysis": "results.analysis", "MvhError": "errors", "open_slide": "slides.opening"}


def __getattr__(name: str) -> Any:
    """Names load on first use, because napari imports this package at start-up and torch takes seconds."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)
