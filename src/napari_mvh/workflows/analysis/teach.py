"""Training a model on the examples that a person drew on a slide, and analysing that slide with it."""

from collections.abc import Sequence

from napari_mvh.errors import ModelError
from napari_mvh.models.model import Model
from napari_mvh.progress import Progress, Steps
from napari_mvh.regions.roi import Roi, tiles_by_class
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.review import examples_among
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.slides.opening import open_slide
from napari_mvh.training.teaching import teach
from napari_mvh.workflows.analysis.analyse import analysis_so_far, blank_analysis
from napari_mvh.workflows.analysis.conclude import conclude
from napari_mvh.workflows.analysis.refine import refine
from napari_mvh.workflows.extraction.slide_features import SlideFeatures


def learn(tiles: SlideFeatures, rois: Sequence[Roi], background: str | None) -> Steps[tuple[Model, Analysis]]:
    """Train a model on the ROIs, and analyse the slide. Without examples of `background`, it maps tissue classes."""
    yield Progress("Learning")
    bag = tiles.bag()
    assert bag.layout is not None
    examples = tiles_by_class(examples_among(rois, background), bag.layout.coords, bag.layout.tile_size)
    if len(examples) < 2:
        found = f"only '{next(iter(examples))}'" if examples else "none"
        raise ModelError(f"Draw examples of at least two classes on the tissue; so far there is {found}.")
    model = teach(bag, examples, background if background in examples else None)
    assert isinstance(tiles.settings, AnalysisSettings)
    blank = blank_analysis(tiles.slide.path, model, tiles.settings.model_copy(update={"threshold": None}))
    with open_slide(tiles.slide.path, tiles.settings.mpp) as slide:
        analysis = yield from refine(analysis_so_far(blank, model, tiles), model, tiles, slide, quickly=True)
    return model, conclude(analysis, model, bag)
