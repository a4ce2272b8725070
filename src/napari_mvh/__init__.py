"""Whole-slide analysis with multiple-instance models. The names in `__all__` are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_mvh.api.analysis import analyse, analyse_many
    from napari_mvh.api.evaluation import evaluate, recalibrate
    from napari_mvh.api.extraction import adapt, embed
    from napari_mvh.api.own_code import load_cohort, load_model, pool
    from napari_mvh.api.study import compare, train
    from napari_mvh.errors import MvhError
    from napari_mvh.models.module import SlideModel
    from napari_mvh.results.analysis import Analysis
    from napari_mvh.slides.opening import open_slide
    from napari_mvh.training.dataset import CohortDataset

__all__ = [
    "Analysis",
    "CohortDataset",
    "MvhError",
    "SlideModel",
    "adapt",
    "analyse",
    "analyse_many",
    "compare",
    "embed",
    "evaluate",
    "load_cohort",
    "load_model",
    "open_slide",
    "pool",
    "recalibrate",
    "train",
]

_NAMES_BY_MODULE = {
    "api.analysis": ("analyse", "analyse_many"),
    "api.evaluation": ("evaluate", "recalibrate"),
    "api.extraction": ("adapt", "embed"),
    "api.own_code": ("load_cohort", "load_model", "pool"),
    "api.study": ("compare", "train"),
    "errors": ("MvhError",),
    "models.module": ("SlideModel",),
    "results.analysis": ("Analysis",),
    "slides.opening": ("open_slide",),
    "training.dataset": ("CohortDataset",),
}


def __getattr__(name: str) -> Any:
    """Load a name on first use, because napari imports this package at start-up and torch takes seconds."""
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    """List the names that are not loaded yet too, so that a console completes them."""
    return sorted({*globals(), *__all__})
