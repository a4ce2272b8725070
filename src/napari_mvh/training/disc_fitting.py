"""Places a hyperbolic model's training slides on a Poincaré disc, for the panel to show."""

from collections.abc import Sequence

import numpy as np
import torch

from napari_mvh.models.examples import Example, targets_of
from napari_mvh.models.explanations.disc import MOST_SLIDES, Disc
from napari_mvh.models.network import UNIT_BALL, SlideNetwork
from napari_mvh.progress import Progress, Steps
from napari_mvh.training.scored_bags import predict_slides

_DECIMALS = 4
_FEWEST_SLIDES = 3


def fit_disc(network: SlideNetwork, training: Sequence[Example], what: str = "training slides") -> Steps[Disc | None]:
    """Fit the disc, to a sample if the cohort is large. Returns None unless the network's head is hyperbolic."""
    if network.settings.fusion == "none" or network.settings.head_width < 2 or len(training) < _FEWEST_SLIDES:
        return None
    # The slides are shuffled, because the model's file must not reveal which point is which slide.
    chosen = [training[row] for row in np.random.default_rng(0).permutation(len(training))[:MOST_SLIDES]]
    found = yield from predict_slides(network, chosen, Progress("Placing the training slides"))
    with torch.no_grad():
        points = network.in_unit_ball(network.feature_mean.new_tensor(found.vectors)).cpu().double()
    centre = UNIT_BALL.exp0(UNIT_BALL.log0(points).mean(0)).round(decimals=_DECIMALS)
    moved = UNIT_BALL.add(-centre, points)
    axes = np.linalg.svd(UNIT_BALL.log0(moved).numpy(), full_matrices=False).Vh[:2].round(_DECIMALS)
    disc = Disc(about=f"{len(chosen)} {what}", centre=centre.tolist(), axes=axes.tolist())
    places = disc.place(moved.numpy()).round(_DECIMALS).tolist()
    labels = network.task.classes_of(network.task.goals(targets_of(chosen)))
    return Disc(**disc.model_dump() | {"places": places, "labels": labels.tolist()})
