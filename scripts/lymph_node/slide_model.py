"""The slide model of `lymph-node`: `mvh-snuffy` on the tiles' descriptions, with one expert for each kind of tissue."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_mvh.features.bag import Bag, usable_std
from napari_mvh.features.recipe import FeatureSpec
from napari_mvh.models.aggregator import Aggregator, Encoded, Problem, Tiles
from napari_mvh.models.methods.mvh_snuffy import MvhSnuffy, MvhSnuffySettings
from napari_mvh.models.model import Model
from napari_mvh.models.network import SlideNetwork
from napari_mvh.models.packs import Pack
from napari_mvh.models.tasks.detection import Detection
from napari_mvh.progress import finish
from napari_mvh.training.cross_validation import assemble, fit_and_calibrate
from napari_mvh.training.disc_fitting import fit_disc
from napari_mvh.training.fitting import Fit
from napari_mvh.training.randomness import seeded
from napari_mvh.training.settings import TrainingSettings
from scripts.lymph_node import bags
from scripts.lymph_node.encoder import MAP_SIDE, WIDTH, Schedule, Student, optimise
from scripts.lymph_node.pictures import TISSUES, Label

TASK = Detection(("normal", "tumour"), 0)
METHOD = {"tile_hidden": 128, "tile_context": False, "experts": len(TISSUES), "balance_weight": 0, "dropout": 0.1}
"""The kinds of tissue are not equally common, so the experts are not held to equal shares."""
TRAINING = TrainingSettings(
    epochs=2, patience=0, first_kept_epoch=2, max_tiles=600, learning_rate=2e-3, error_rate=0.05
)
TILE_SCHEDULE = Schedule(steps=3000, batch_size=512, learning_rate=5e-3, mining_rounds=0)
DISC_SHOWS = "training bags, which were cut from real sections"
_DESCRIBED = len(TISSUES) + MAP_SIDE**2
_PEAK_SIGMA_CELLS = 1.2
_LABELS = (Label.LYMPHOID, Label.FAT, Label.FIBROUS, Label.TUMOUR)


class _RoutedByTissue(MvhSnuffy):
    """The same network with one more loss, which sends each tile to the expert of its tissue."""

    mean: Tensor
    std: Tensor

    def _encode(self, tiles: Tiles | Pack, bags_: Sequence[Tiles], owners: Tensor | None) -> Encoded:
        logits: list[Tensor] = []
        with self.blocks[-1].experts.router.register_forward_hook(lambda _module, _tokens, found: logits.append(found)):
            encoded = super()._encode(tiles, bags_, owners)
        encoded.losses["tissue"] = functional.cross_entropy(
            logits[0], bags.tissue_of(tiles.features * self.std + self.mean)
        )
        return encoded


class _Method(MvhSnuffySettings):
    def build(self, problem: Problem) -> Aggregator:
        return _RoutedByTissue(self, problem)


def peak_of(described: Tensor) -> Tensor:
    """The highest log-odds of a tile's smoothed map, away from its rim, where the encoder sees only half around."""
    cells = torch.arange(MAP_SIDE)
    weights = (-(cells[1:-1, None] - cells).square() / (2 * _PEAK_SIGMA_CELLS**2)).softmax(1)
    return (weights @ described[:, len(TISSUES) :].unflatten(1, (MAP_SIDE, MAP_SIDE)) @ weights.T).amax((1, 2))


def _tile_weights(tiles: Tensor) -> dict[str, Tensor]:
    """A tile classifier that reads the peak off the map, so that the verdict and the outlines have one source."""
    network = SlideNetwork(MvhSnuffySettings(**METHOD), Problem(TASK, _DESCRIBED)).eval()
    network.feature_mean.copy_(tiles.mean(0))
    network.feature_std.copy_(tiles.std(0))
    peaks = peak_of(tiles)
    chances = 0.05 + peaks.sigmoid()
    classifier = network.tile_classifier

    def loss_at(_step: int) -> Tensor:
        rows = torch.multinomial(chances, TILE_SCHEDULE.batch_size, replacement=True)
        found = classifier.evidence(classifier.own(network.standardise(tiles[rows])))[:, 0]
        return functional.smooth_l1_loss(found, peaks[rows])

    optimise(classifier, TILE_SCHEDULE, loss_at)
    return {name: value for name, value in network.state_dict().items() if name.startswith(("tile_", "feature_"))}


def fit_slide_model(materials: Sequence[bags.Material]) -> Model:
    """It takes descriptions, and is yet to be joined to an encoder."""
    sections = [section for each in materials for section in (*each.clear, *each.with_tumour, *each.deposits)]
    tiles = torch.from_numpy(np.concatenate([section.tiles for section in sections]))
    with seeded(0):
        weights = _tile_weights(tiles)
    _RoutedByTissue.mean, _RoutedByTissue.std = weights["feature_mean"], weights["feature_std"]
    training, validation = bags.examples(materials, 1200, seed=0), bags.examples(materials, 400, seed=1)
    fit = Fit(Problem(TASK, _DESCRIBED), _Method(**METHOD), TRAINING, training, validation, tile_weights=weights)
    fitted = finish(fit_and_calibrate(fit))
    model = assemble([fitted])
    model.describe(disc=finish(fit_disc(fitted.network, training, DISC_SHOWS)))
    model.describe(expert_tissues=_what_the_experts_receive(model, sections))
    return model


def _what_the_experts_receive(model: Model, sections: Sequence[bags.Section]) -> tuple[str, ...]:
    """By the labels, of the tiles that have one kind all over."""
    counts = np.zeros((len(TISSUES), len(TISSUES)), int)
    for section in sections:
        shares = section.labels[:, _LABELS]
        is_plain = shares.max(1) > 0.9
        np.add.at(counts, (model.predict(Bag(section.tiles)).experts[-1][is_plain], shares.argmax(1)[is_plain]), 1)
    for expert, received in enumerate(counts):
        commonest = TISSUES[received.argmax()]
        print(f"Expert {expert}: {received.max() / received.sum():.1%} of {received.sum():,} tiles are {commonest}")
    return tuple(TISSUES[index] for index in counts.argmax(1))


@torch.no_grad()
def joined(slide_model: Model, encoder: Student, feature_spec: FeatureSpec, features: np.ndarray) -> Model:
    """The same model on this encoder's own features, of which `features` is a sample.

    A description is a linear function of those, and goes into the layers that read it. Fine-tuning can then correct
    the model by all that the encoder sees.
    """
    head, bias = encoder.tissue_head.weight.flatten(1).cpu(), encoder.tissue_head.bias.cpu()
    describing = torch.block_diag(head - head.mean(0), torch.eye(MAP_SIDE**2))
    offset = functional.pad(bias - bias.mean(), (0, MAP_SIDE**2))
    narrow = slide_model.networks[0]
    mean, std = torch.from_numpy(features.mean(0)), torch.from_numpy(usable_std(features.std(0)))
    matrix = describing * std / narrow.feature_std[:, None]
    shift = (describing @ mean + offset - narrow.feature_mean) / narrow.feature_std
    weights = copy.deepcopy(narrow.state_dict()) | {"feature_mean": mean, "feature_std": std}
    for layer in ("tile_classifier.own.linear", "tile_classifier.own.hidden.0", "aggregator.embed.0"):
        weights[f"{layer}.bias"] += weights[f"{layer}.weight"] @ shift
        weights[f"{layer}.weight"] = weights[f"{layer}.weight"] @ matrix
    wide = SlideNetwork(MvhSnuffySettings(**METHOD), Problem(TASK, WIDTH + MAP_SIDE**2))
    wide.load_state_dict(weights)
    model = Model(slide_model.card, [wide])
    model.describe(feature_spec=feature_spec, feature_width=len(mean), tile_map_side=MAP_SIDE)
    return model
