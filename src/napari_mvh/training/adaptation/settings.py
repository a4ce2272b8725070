"""The settings of an adaptation, and the event that reports its losses. Loads no torch."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from napari_mvh.encoders.adapters.adapter_file import Tuning
from napari_mvh.progress import Event
from napari_mvh.settings import Settings

_SNUFFY_DINO = {"bottleneck": 32, "scale": 10.0, "tiles_per_slide": 50, "base_rate": 5e-4}
_SNUFFY = {
    "dino": _SNUFFY_DINO,
    "simclr": _SNUFFY_DINO,
    "mae": {"bottleneck": 64, "scale": 1.0, "tiles_per_slide": 200, "base_rate": 1e-3},
}
_RATE_BATCH = 256
"""As in DINO and MAE, a learning rate is stated for a batch of this size, and scales with the batch."""
_PRETRAINED_RATE_SHARE = 0.2


class AdaptationSettings(Settings):
    objective: Literal["dino", "mae", "simclr"] = "dino"
    """dino (student and teacher), mae (masked pixels; needs an MAE encoder) or simclr (contrast)."""
    tuning: Tuning | None = None
    """What trains: adapter (a ViT stays frozen), full (all weights) or scratch. By default adapter, if it is a ViT."""
    tiles_per_slide: int | None = Field(None, ge=1, le=100_000)
    """Tiles that are drawn from each slide. By default 50, or 200 for mae."""
    epochs: float = Field(10, gt=0, le=10_000)
    """Passes over the tiles."""
    batch_size: int = Field(32, ge=2, le=4096)
    """Tiles in a step. Lower it if memory runs out."""
    learning_rate: float | None = Field(None, gt=0, le=1)
    """The peak rate. By default 5e-4 (mae: 1e-3) for each 256 tiles of a batch, and a fifth of that in full tuning."""
    bottleneck: int | None = Field(None, ge=1, le=4096)
    """Width inside an adapter. By default 32, or 64 for mae."""
    scale: float | None = Field(None, gt=0, le=100)
    """Weight of an adapter's output. By default 10, or 1 for mae."""
    stain_jitter: float = Field(1.0, ge=0, le=2)
    """Strength of the random changes of stain and colour; 0 for none."""
    local_crops: int = Field(4, ge=0, le=16)
    """dino: small views of a tile, besides the two large ones."""
    prototypes: int = Field(4096, ge=16, le=262_144)
    """dino: the number of the head's outputs."""
    teacher_momentum: float | None = Field(None, ge=0, lt=1)
    """dino: the momentum of the teacher's moving average. By default it grows with the run's length, up to 0.9995."""
    seed: int = Field(0, ge=0)
    """Seeds the choice of tiles and the training."""

    def or_default(self, name: str) -> float:
        """Return a setting whose default depends on the objective."""
        return getattr(self, name) or _SNUFFY[self.objective][name]

    def peak_learning_rate(self, tuning: Tuning) -> float:
        usual = _SNUFFY[self.objective]["base_rate"] * self.batch_size / _RATE_BATCH
        return self.learning_rate or usual * (_PRETRAINED_RATE_SHARE if tuning == "full" else 1)


@dataclass(frozen=True)
class Step:
    loss: float


@dataclass(frozen=True)
class LossCurve(Event):
    """An event that holds the loss of each step so far."""

    losses: list[float]
    steps: int
