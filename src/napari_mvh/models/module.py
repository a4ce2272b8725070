"""A trained model as a plain torch module."""

import torch
from torch import Tensor, nn

from napari_mvh.errors import FeatureError
from napari_mvh.models.model import Model
from napari_mvh.models.network import Scored, SlideNetwork, slide_vector


class SlideModel(nn.Module):
    """A trained model, which takes one bag at a time and passes gradients.

    Each method takes `features` as (tiles, width), as the feature files hold them. It optionally takes `cells`, which
    are each tile's column and row as (tiles, 2) whole numbers. Pass them if the model was trained with coordinates.

    Attributes:
        networks: The ensemble, with one network for each fold.
        card: The model's description, with fields such as its `name`, `purpose` and `validation`.
        outputs: The name of each number in an answer: a class, `risk` or `value`.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.networks = nn.ModuleList(model.networks)
        self.card = card = model.card
        task = card.task
        self.outputs = task.probability_names or (task.estimate_name,)

    def forward(self, features: Tensor, cells: Tensor | None = None) -> Tensor:
        """Compute the calibrated answer that `analyse` gives, with one number for each of `outputs`."""
        task = self.card.task
        answers = []
        for (network, scored), calibration in zip(self._scored(features, cells), self.card.calibrations, strict=True):
            outputs = network(scored).log_probabilities
            readout, bias = outputs.new_tensor(task.readout), outputs.new_tensor(calibration.bias)
            answer = calibration.scale * outputs @ readout + bias
            answers.append(answer.softmax(0) if task.has_probabilities else answer)
        return torch.stack(answers).mean(0)

    def embed(self, features: Tensor, cells: Tensor | None = None) -> Tensor:
        """Compute the bag's embedding. It concatenates the networks' pooled vectors, since each has its own space."""
        outputs = [network(scored) for network, scored in self._scored(features, cells)]
        return torch.cat(
            [slide_vector(part) for each in outputs for part in (each.vector, each.plain) if part is not None]
        )

    def tile_scores(self, features: Tensor, cells: Tensor | None = None) -> Tensor:
        """Compute heatmap values from 0 to 1, as (tiles, classes) in the order of `features` and of the card."""
        scores = torch.stack([scored.tile_logits.softmax(1) for _, scored in self._scored(features, cells)]).mean(0)
        return scores if cells is None else scores[_raster_order(cells).argsort().to(scores.device)]

    def _scored(self, features: Tensor, cells: Tensor | None) -> list[tuple[SlideNetwork, Scored]]:
        width = self.card.feature_width
        if features.ndim != 2 or features.shape[1] != width or not len(features):
            raise FeatureError(f"The model takes one bag, as (tiles, {width}), and not {tuple(features.shape)}.")
        if cells is not None and (cells.shape != (len(features), 2) or cells.is_floating_point()):
            raise FeatureError("The cells must be whole numbers, a column and a row for each tile.")
        networks: list[SlideNetwork] = list(self.networks)  # type: ignore[arg-type]
        features = features.to(networks[0].feature_mean)
        if cells is not None:
            cells = cells.to(features.device).long()
            order = _raster_order(cells)
            features, cells = features[order], cells[order] - cells.amin(0)
        return [(network, network.score_tensors(network.standardise(features), cells)) for network in networks]


def _raster_order(cells: Tensor) -> Tensor:
    columns, rows = (cells - cells.amin(0)).unbind(1)
    return (rows * (columns.max() + 1) + columns).argsort(stable=True)
