"""Training the encoder of `lymph-node`: three stages of ResNet-18 that tell tumour, and the kind of tissue, in every
16 px. A larger network, DINOv2, learns the same first, and then teaches it. Needs only torch and its models.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from scripts.lymph_node.pictures import TILE_PX, TISSUES, Label
from scripts.lymph_node.variation import restained
from scripts.lymph_node.views import Views

CELL_PX = 16
MAP_SIDE = TILE_PX // CELL_PX
WIDTH = 256
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_MEANINGS = {
    Label.UNKNOWN: (1, 1, (1, 1, 1, 1)),
    Label.LYMPHOID: (0, 1, (1, 0, 0, 0)),
    Label.FAT: (0, 1, (0, 1, 0, 0)),
    Label.FIBROUS: (0, 1, (0, 0, 1, 0)),
    Label.TUMOUR: (1, 0.02, (0, 0, 0, 1)),
    Label.NORMAL: (0, 1, (1, 0, 1, 0)),
    Label.BENIGN_GLANDS: (1, 1, (0, 0, 1, 1)),
    Label.NEAR_TUMOUR: (1, 0.06, (0.1, 0, 0.1, 1)),
    Label.BESIDE_TUMOUR: (1, 0.15, (0.3, 0, 0.3, 1)),
}
"""How well each label fits a cell that is tumour, one that is not, and one of each of the `TISSUES`.

An outline of tumour also holds lymphocytes and stroma. Allowing for that keeps borders from being drawn too wide.
"""


class Cells(NamedTuple):
    """What a network makes of each cell of its views, as (n, channels, rows, columns)."""

    tumour: Tensor
    tissues: Tensor
    features: Tensor


class Mapper(nn.Module):
    """A backbone with a head for tumour's log-odds, and one for the logits of `TISSUES`."""

    def __init__(self, backbone: nn.Module, width: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.map_head = nn.Conv2d(width, 1, 1)
        self.tissue_head = nn.Conv2d(width, len(TISSUES), 1)
        self.register_buffer("mean", torch.tensor(_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(_STD).view(3, 1, 1), persistent=False)

    def forward(self, views: Tensor) -> Cells:
        with torch.autocast(views.device.type, torch.bfloat16):
            features = self.features(((views - self.mean) / self.std).contiguous(memory_format=torch.channels_last))
        features = features.float()
        return Cells(self.map_head(features), self.tissue_head(features), features)

    def features(self, pixels: Tensor) -> Tensor:
        raise NotImplementedError


class Student(Mapper):
    def __init__(self, resnet: nn.Module) -> None:
        resnet.prune_intermediate_layers([3])
        super().__init__(resnet, WIDTH)

    def features(self, pixels: Tensor) -> Tensor:
        return self.backbone.forward_features(pixels)


class Teacher(Mapper):
    def __init__(self, dinov2: nn.Module) -> None:
        super().__init__(dinov2, dinov2.config.hidden_size)

    def features(self, pixels: Tensor) -> Tensor:
        """Views are enlarged, so that each cell is two patches wide."""
        patches = 2 * pixels.shape[-1] // CELL_PX
        enlarged = functional.interpolate(pixels, size=patches * self.backbone.config.patch_size, mode="bilinear")
        tokens = self.backbone(enlarged).last_hidden_state[:, 1:]
        return functional.avg_pool2d(tokens.mT.unflatten(2, (patches, patches)), 2)


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    learning_rate: float
    mining_rounds: int
    side_px: int = TILE_PX
    teachers_share: float = 0.5
    feature_weight: float = 1.0


def label_loss(found: Cells, labels: Tensor) -> Tensor:
    if_tumour, if_not, if_tissue = _meanings(labels.device)
    # Every fourth pixel says enough of a cell.
    kinds = labels[:, None, 2::4, 2::4] == torch.arange(len(Label), device=labels.device).view(-1, 1, 1)
    shares = functional.avg_pool2d(kinds.float(), CELL_PX // 4).movedim(1, -1)
    log_odds = found.tumour[:, 0, ..., None]
    of_tumour = functional.softplus(log_odds) - torch.logaddexp(log_odds + if_tumour.log(), if_not.log())
    of_tissue = -(found.tissues.softmax(1).movedim(1, -1) @ if_tissue.T + 1e-6).log()
    return (shares * (of_tumour + 0.3 * of_tissue)).sum(-1).mean()


@cache
def _meanings(device: torch.device) -> list[Tensor]:
    columns = zip(*(_MEANINGS[label] for label in Label), strict=True)
    return [torch.tensor(column, dtype=torch.float, device=device) for column in columns]


def optimise(network: nn.Module, schedule: Schedule, loss_at: Callable[[int], Tensor]) -> None:
    decayed, others = ([p for p in network.parameters() if (p.ndim > 1) == is_matrix] for is_matrix in (True, False))
    groups = [{"params": decayed}, {"params": others, "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    rates = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, schedule.learning_rate, schedule.steps, pct_start=0.08, cycle_momentum=False
    )
    for step in range(schedule.steps):
        loss = loss_at(step)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        rates.step()
        if step % (schedule.steps // 5) == 0:
            print(f"{type(network).__name__}, step {step}: loss {loss.item():.3f}", flush=True)
    network.eval()


def train(network: Mapper, views: Views, schedule: Schedule, teacher: Teacher | None = None) -> None:
    """Between rounds, the normal places that the network takes for tumour are looked for, and then shown more often."""
    round_steps = schedule.steps // (schedule.mining_rounds + 1) + 1
    if teacher is not None:
        network.imitation = nn.Conv2d(WIDTH, teacher.map_head.in_channels, 1).to(network.mean.device)
    network.to(memory_format=torch.channels_last).train()

    def loss_at(step: int) -> Tensor:
        if step and step % round_steps == 0:
            views.dwell_on(_scores_of_normal_places(network, views, 2 * schedule.batch_size))
        pixels, labels = views.batch(schedule.batch_size, schedule.side_px)
        found = network(pixels)
        loss = label_loss(found, labels)
        if teacher is None:
            return loss
        with torch.no_grad():
            taught = teacher(pixels)
        of_map = functional.binary_cross_entropy_with_logits(found.tumour, taught.tumour.sigmoid())
        of_features = 1 - functional.cosine_similarity(network.imitation(found.features), taught.features).mean()
        return torch.lerp(loss, of_map, schedule.teachers_share) + schedule.feature_weight * of_features

    optimise(network, schedule, loss_at)
    network.imitation = None


@torch.no_grad()
def _scores_of_normal_places(network: Mapper, views: Views, batch_size: int) -> Tensor:
    network.eval()
    # Batches of one size, since a GPU looks anew for its fastest kernels at each other.
    count = len(views.normal_places)
    places = views.normal_places[torch.arange(count + -count % batch_size, device=network.mean.device) % count]
    maps = [network(restained(views.cut(part, 4 * CELL_PX)[0], 0.7)).tumour for part in places.split(batch_size)]
    network.train()
    return functional.avg_pool2d(torch.cat(maps)[:count], 3, stride=1).amax((1, 2, 3)).sigmoid()
