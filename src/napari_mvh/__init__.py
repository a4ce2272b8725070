"""Whole-slide analysis with multiple-instance models. The names in `__all__` are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_mvh.api.analysis import analyse, analyse_many
    from napari_mvh.api.extraction import adapt, embed
    from napari_mvh.api.study import compare, evaluate, train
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

_HOMES = {
    "Analysis": "results.analysis",
    "MvhError": "errors",
    "adapt": "api.extraction",
    "analyse": "api.analysis",
    "analyse_many": "api.analysis",
    "compare": "api.study",
    "embed": "api.extraction",
    "evaluate": "api.study",
    "open_slide": "slides.opening",
    "train": "api.study",
}


def __getattr__(name: str) -> Any:
    """Load a name on first use, because napari imports this package at start-up and torch takes seconds."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    """List the names that are not loaded yet too, so that a console completes them."""
    return sorted({*globals(), *__all__})
