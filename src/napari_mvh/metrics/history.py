"""The losses of a training, epoch by epoch. Loads no torch."""

from dataclasses import dataclass

from napari_mvh.progress import Event


@dataclass(frozen=True)
class Epoch:
    number: int
    training_loss: float
    validation_loss: float
    calibrated_loss: float
    validation_auc: float | None


@dataclass(frozen=True)
class Curve(Event):
    """An event that holds the epochs of one fit so far, and the number of the epoch that is kept."""

    name: str
    epochs: list[Epoch]
    kept: int
