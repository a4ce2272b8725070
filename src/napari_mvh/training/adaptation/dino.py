"""DINO (Caron et al. 2021): a student sees one view of a tile, and predicts its teacher's output for another view.

The teacher is a moving average of the student.
"""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.encoders.network import TileNetwork
from napari_mvh.training.adaptation.objective import Objective, feature_width
from napari_mvh.training.adaptation.settings import AdaptationSettings
from napari_mvh.training.adaptation.views import Views

_LOCAL_SIDE = 96 / 224
_TEACHER_TEMPERATURE = 0.04
_STUDENT_TEMPERATURE = 0.1
_MIN_INFORMATION = 0.01


class Dino(Objective):
    """The encoder as DINO's student, with its teacher and both their heads."""

    information: Tensor
    """The mutual information between a tile and the teacher's output, in nats, averaged over the last steps."""

    def __init__(self, network: TileNetwork, settings: AdaptationSettings) -> None:
        super().__init__(network)
        side = len(network.mean)
        patch = _patch_px(network)
        self.large = Views(side, (0.4, 1.0), settings.stain_jitter, blur_share=0.3)
        self.small = Views(math.ceil(side * _LOCAL_SIDE / patch) * patch, (0.1, 0.4), settings.stain_jitter, 0.3)
        self.local_crops = settings.local_crops
        self.momentum = settings.teacher_momentum
        self.head = _head(feature_width(network), settings.prototypes)
        frozen = {id(parameter): parameter for parameter in network.parameters() if not parameter.requires_grad}
        # Passing the frozen weights as the copy's memo shares them with the teacher, so they are not held twice.
        self.teacher = copy.deepcopy(network, frozen).requires_grad_(False)
        self.teacher_head = _head(feature_width(network), settings.prototypes).requires_grad_(False)
        self.teacher_head.load_state_dict(self.head.state_dict())
        self.register_buffer("information", torch.ones(()))

    @property
    def outcome(self) -> TileNetwork:
        return self.teacher

    def forward(self, tiles: Tensor) -> Tensor:
        large = self.network.normalise(self.large(tiles.repeat(2, 1, 1, 1)))
        with torch.no_grad():
            targets = self.teacher_head(self.teacher.eval().pooled(large)).float()
            # DINO's running centre lags a new head by hundreds of steps, in which one prototype would win all tiles.
            targets -= targets.mean(0)
            self._note_information(targets)
        answers = [self.head(self.network.pooled(large))]
        if self.local_crops:
            small = self.network.normalise(self.small(tiles.repeat(self.local_crops, 1, 1, 1)))
            answers.append(self.head(self.network.pooled(small)))
        teacher_views = targets.split(len(tiles))
        student_views = torch.cat(answers).float().split(len(tiles))
        return dino_loss(teacher_views, student_views, _TEACHER_TEMPERATURE, _STUDENT_TEMPERATURE)

    @torch.no_grad()
    def after_step(self, step: int, steps: int) -> None:
        # A teacher that averages over longer than the run lasts would stay the pretrained network.
        momentum = min(0.9995, max(0.8, 1 - 20 / steps)) if self.momentum is None else self.momentum
        # The momentum rises to 1 along a cosine (section 3.1 of the paper).
        pace = (1 - momentum) * (1 + math.cos(math.pi * step / steps)) / 2
        for followed, follower in self._followers():
            follower.lerp_(followed, pace)
        for followed, follower in zip(self.network.buffers(), self.teacher.buffers(), strict=True):
            follower.copy_(followed)

    def changing(self) -> list[Tensor]:
        return [*super().changing(), *(follower for _, follower in self._followers())]

    def collapse(self) -> str | None:
        return "the teacher gives every tile the same answer" if self.information < _MIN_INFORMATION else None

    def _followers(self) -> list[tuple[Tensor, Tensor]]:
        """Pair each trained weight of the student with the teacher's weight that follows it."""
        student = (*self.network.parameters(), *self.head.parameters())
        teacher = (*self.teacher.parameters(), *self.teacher_head.parameters())
        return [pair for pair in zip(student, teacher, strict=True) if pair[0].requires_grad]

    def _note_information(self, targets: Tensor) -> None:
        answers = (targets / _TEACHER_TEMPERATURE).softmax(1)
        entropy_of_mean = torch.special.entr(answers.mean(0)).sum()
        mean_entropy = torch.special.entr(answers).sum(1).mean()
        self.information.lerp_(entropy_of_mean - mean_entropy, 0.1)


def _head(width: int, prototypes: int) -> nn.Module:
    head = DinoHead(width, hidden_width=1024, bottleneck=256, prototypes=prototypes)
    # Tiles of one organ have nearly parallel features. A new head would not tell them apart unless they are centred.
    return nn.Sequential(nn.BatchNorm1d(width, affine=False, track_running_stats=False), head)


def _patch_px(network: TileNetwork) -> int:
    return next(module.stride[0] for module in network.modules() if isinstance(module, nn.Conv2d))


class DinoHead(nn.Module):
    """Scores features by their cosine to each of many learned prototypes (Caron et al. 2021, appendix C)."""

    def __init__(self, width: int, hidden_width: int, bottleneck: int, prototypes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(width, hidden_width),
            nn.GELU(),
            nn.Linear(hidden_width, hidden_width),
            nn.GELU(),
            nn.Linear(hidden_width, bottleneck),
        )
        for layer in self.layers:
            if isinstance(layer, nn.Linear):
                nn.init.trunc_normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)
        self.prototypes = nn.Linear(bottleneck, prototypes, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        directions = functional.normalize(self.layers(features), dim=1)
        # Prototypes have unit length too, so that none can win every tile by growing.
        return functional.linear(directions, functional.normalize(self.prototypes.weight, dim=1))


def dino_loss(
    teacher_views: Sequence[Tensor],
    student_views: Sequence[Tensor],
    teacher_temperature: float,
    student_temperature: float,
) -> Tensor:
    """Return the mean cross-entropy between the teacher's output for one view and the student's for another.

    This is equation 3 of Caron et al. 2021. Each view is (tiles, prototypes) logits. The teacher's are already centred,
    and are the first of the student's views.
    """
    targets = [(view.detach() / teacher_temperature).softmax(1) for view in teacher_views]
    log_answers = [(view / student_temperature).log_softmax(1) for view in student_views]
    cross_entropies = [
        -(target * log_answer).sum(1).mean()
        for teacher_view, target in enumerate(targets)
        for student_view, log_answer in enumerate(log_answers)
        if student_view != teacher_view
    ]
    return torch.stack(cross_entropies).mean()
