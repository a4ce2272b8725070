"""From the examples that a person drew on a slide to a model, and its analysis of that slide."""

from collections.abc import Sequence

import numpy as np

from napari_mvh.errors import ModelError
from napari_mvh.models.model import Model
from napari_mvh.regions.roi import Roi, tiles_under
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.review import example_class
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.training.teaching import teach
from napari_mvh.workflows.analyse import blank_analysis, judge
from napari_mvh.workflows.slide_features import SlideFeatures


def learn(tiles: SlideFeatures, rois: Sequence[Roi], background: str | None) -> tuple[Model, Analysis]:
    """A model taught by a person's ROIs, and its analysis of their slide."""
    bag = tiles.bag()
    assert bag.layout is not None
    # Larger ROIs first, so that a small one drawn inside overrules it.
    examples = sorted((roi for roi in rois if example_class(roi, background)), key=lambda roi: -roi.outline.area)
    labels = np.full(len(bag), "", object)
    for roi, rows in zip(examples, tiles_under(examples, bag.layout.coords, bag.layout.tile_size), strict=True):
        labels[rows] = example_class(roi, background)
    classes = sorted(set(labels) - {""})
    if len(classes) < 2:
        found = f"only '{classes[0]}'" if classes else "none"
        raise ModelError(f"Draw examples of at least two classes on the tissue; so far there is {found}.")
    negative = background if background in classes else None
    model = teach(bag, {name: np.flatnonzero(labels == name) for name in classes}, negative)
    assert isinstance(tiles.settings, AnalysisSettings)
    blank = blank_analysis(tiles.slide.path, model, tiles.settings.model_copy(update={"threshold": None}))
    return model, judge(blank, model, tiles)
