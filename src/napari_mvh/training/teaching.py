"""Makes a model in a moment from a few example tiles of one slide."""

from collections.abc import Mapping

import numpy as np

from napari_mvh.arrays import Integers
from napari_mvh.features.bag import Bag
from napari_mvh.models.familiarity import Familiarity
from napari_mvh.models.model import Model
from napari_mvh.models.tasks.registry import task_for
from napari_mvh.models.tasks.tissue_mapping import TissueMapping
from napari_mvh.training.linear_model import LinearClassifier

_MAX_TILES_PER_CLASS = 1000
_SUMMARISED_TILES = 2000


def teach(bag: Bag, examples: Mapping[str, Integers], negative: str | None) -> Model:
    """Fit a linear model to example tiles. Without `negative`, the model is a tissue map.

    `examples` gives the rows of `bag` for each class. The other tiles only set the scale of the features.
    """
    rng = np.random.default_rng(0)
    classes = list(examples)
    chosen = [rng.permutation(rows)[:_MAX_TILES_PER_CLASS] for rows in examples.values()]
    sample = bag.take(rng.permutation(len(bag))[:_SUMMARISED_TILES])
    labels = np.repeat(np.arange(len(classes)), [len(rows) for rows in chosen])
    feature_spec = None if bag.recipe is None else bag.recipe.feature_spec
    features = bag.features[np.concatenate(chosen)]
    task = task_for(classes, negative) if negative else TissueMapping(tuple(classes))
    model = LinearClassifier.from_few(features, labels, sample.features).as_model(task, feature_spec)
    caution = "its areas are only estimates" if task.is_composition else "its slide verdict is only a hint"
    model.describe(
        name="taught from examples",
        purpose=f"{task.purpose} in tissue like that of the one slide that it was taught on.",
        validation=f"Taught from {len(labels)} example tiles, and never validated: {caution}.",
    )
    model.familiarity = Familiarity.of_slides([sample], [""])
    model.seal()
    return model
