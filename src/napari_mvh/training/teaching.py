"""A model from a few example tiles of one slide, in a moment."""

from collections.abc import Mapping

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from napari_mvh.arrays import Integers
from napari_mvh.cohorts.bag import Bag, usable_std
from napari_mvh.models.card import Calibration, DecisionRule, ModelCard
from napari_mvh.models.familiarity import Familiarity
from napari_mvh.models.model import Model
from napari_mvh.models.network import SlideNetwork
from napari_mvh.models.settings import MeanSettings

_REGULARISATION_C = 0.01
_MAX_TILES_PER_CLASS = 1000
_SUMMARISED_TILES = 2000
_SLIDE_CAUTION = 0.25
"""No slide has calibrated such a model, and its best tile would make it look certain of every one."""


def teach(bag: Bag, examples: Mapping[str, Integers], negative: str | None) -> Model:
    """A logistic regression on `examples`, which are rows of `bag` by class. The other tiles only set the scale."""
    rng, classes = np.random.default_rng(0), list(examples)
    chosen = [rng.permutation(rows)[:_MAX_TILES_PER_CLASS] for rows in examples.values()]
    sample = bag.features[rng.permutation(len(bag))[:_SUMMARISED_TILES]]
    mean, std = sample.mean(0), usable_std(sample.std(0))
    labels = np.repeat(np.arange(len(classes)), [len(rows) for rows in chosen])
    regression = LogisticRegression(C=_REGULARISATION_C, class_weight="balanced", max_iter=200)
    regression.fit((bag.features[np.concatenate(chosen)] - mean) / std, labels)
    weights, bias = regression.coef_, regression.intercept_
    if len(classes) == 2:  # scikit-learn then gives only the second class's log-odds
        weights, bias = np.r_[-weights, weights] / 2, np.r_[-bias, bias] / 2

    card = ModelCard(
        name="taught from examples",
        purpose=f"Tells {' from '.join(classes)} in tissue like that of the one slide that it was taught on.",
        validation=f"Taught from {len(labels)} example tiles, and never validated: its slide verdict is only a hint.",
        classes=classes,
        negative=negative,
        feature_width=bag.width,
        identity=None if bag.recipe is None else bag.recipe.identity,
        method=MeanSettings(tile_hidden=0, tile_context=False, tile_vote=1),
        calibrations=[Calibration(scale=_SLIDE_CAUTION, bias=[0] * len(classes))],
        rule=DecisionRule(class_shares=[1 / len(classes)] * len(classes), plausible_from=[0] * len(classes)),
    )
    network = SlideNetwork(card.method, bag.width, len(classes), card.negative_index)
    values = {"feature_mean": mean, "feature_std": std}
    for layer in ("tile_classifier.own.linear", "head"):
        values |= {f"{layer}.weight": weights, f"{layer}.bias": bias}
    network.load_state_dict({name: torch.as_tensor(value) for name, value in values.items()}, strict=False)
    held_out = len(sample) // 4
    return Model(card, [network], Familiarity.fit(sample[held_out:], sample[:held_out]))
