"""DINO (Caron et al. 2021): from any view of a tile, a student predicts what its own moving average says of another."""

import copy
import math

import torch
from torch import Tensor, nn

from napari_mvh.encoders.network import TileNetwork
from napari_mvh.training.adaptation.heads import DinoHead
from napari_mvh.training.adaptation.losses import dino_loss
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
    """How much the teacher's answer says about which tile it saw, in nats, averaged over the last steps."""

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
        # As the copy's memo, the frozen weights are shared with the teacher instead of being held twice.
        self.teacher = copy.deepcopy(network, frozen).requires_grad_(False)
        self.teacher_head = _head(feature_width(network), settings.prototypes).requires_grad_(False)
        self.teacher_head.load_state_dict(self.head.state_dict())
        self.register_buffer("information", torch.ones(()))

    @property
    def outcome(self) -> TileNetwork:
        return self.teacher

    def forward(self, tiles: Tensor, rows: Tensor) -> Tensor:
        large = self.network.normalise(self.large(tiles.repeat(2, 1, 1, 1)))
        with torch.no_grad():
            targets = self.teacher_head(self.teacher.eval().pooled(large)).float()
            # DINO's running centre trails a new head for hundreds of steps, in which one prototype would win all tiles.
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
        """Each trained weight of the student, with the teacher's weight that follows it."""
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
