"""A trained model as a plain torch module."""

import torch
from torch import Tensor, nn

from napari_mvh.errors import FeatureError
from napari_mvh.models.model import Model
from napari_mvh.models.network import Scored, SlideNetwork, slide_vector


class SlideModel(nn.Module):
    """A trained model, which takes one bag at a time and passes gradients.

    Each method takes `features`, which are (tiles, width) as the feature files hold them, and optionally `cells`:
    (tiles, 2) whole numbers, each tile's column and row. A model that learned from tiles with places should get them.

    Attributes:
        networks: The ensemble, with one network for each fold.
        card: What the model's file says of it, such as its `name`, `purpose` and `validation`.
        outputs: What each number of an answer is: a class's name, `risk` or `value`.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.networks = nn.ModuleList(model.networks)
        self.card = card = model.card
        task = card.task
        self.outputs = task.probability_names or (task.estimate_name,)

    def forward(self, features: Tensor, cells: Tensor | None = None) -> Tensor:
        """The calibrated answer that `analyse` gives.

        Args:
            features: (tiles, width).
            cells: (tiles, 2), or None.

        Returns:
            One number for each of `outputs`.
        """
        task = self.card.task
        answers = []
        for (network, scored), calibration in zip(self._scored(features, cells), self.card.calibrations, strict=True):
            outputs = network(scored).log_probabilities
            readout, bias = outputs.new_tensor(task.readout), outputs.new_tensor(calibration.bias)
            answer = calibration.scale * outputs @ readout + bias
            answers.append(answer.softmax(0) if task.has_probabilities else answer)
        return torch.stack(answers).mean(0)

    def embed(self, features: Tensor, cells: Tensor | None = None) -> Tensor:
        """The bag's embedding.

        Args:
            features: (tiles, width).
            cells: (tiles, 2), or None.

        Returns:
            The networks' pooled vectors, one after another, since each network has a space of its own.
        """
        outputs = [network(scored) for network, scored in self._scored(features, cells)]
        return torch.cat(
            [slide_vector(part) for each in outputs for part in (each.vector, each.plain) if part is not None]
        )

    def tile_scores(self, features: Tensor, cells: Tensor | None = None) -> Tensor:
        """The heatmaps' values.

        Args:
            features: (tiles, width).
            cells: (tiles, 2), or None.

        Returns:
            (tiles, classes) from 0 to 1, for the card's `classes` and in the order of `features`.
        """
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
