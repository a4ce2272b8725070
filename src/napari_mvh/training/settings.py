"""The settings of a study and of its training, with the papers' choices as presets. Loads no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from napari_mvh.cohorts.labels import TableSettings
from napari_mvh.cohorts.outline_classes import OutlineSettings
from napari_mvh.cohorts.targets import OutcomeSettings, TargetKind
from napari_mvh.encoders.runtimes.execution import DeviceSettings
from napari_mvh.errors import SettingsError
from napari_mvh.features.placement import ImportSettings
from napari_mvh.models.method_settings import VIT_B, MethodSettings
from napari_mvh.models.registry import method_class
from napari_mvh.settings import Settings, take_settings
from napari_mvh.slides.slide import MAX_MPP, MIN_MPP


class StudySettings(OutlineSettings, DeviceSettings, ImportSettings, OutcomeSettings):
    task: TargetKind | None = None
    """classification, regression, ordinal or survival. By default, it is inferred from the target column."""
    order: str | None = None
    """An ordinal target's grades from the lowest up, with commas between, if their names do not show it."""
    negative: str | None = None
    """The label that means nothing was found; empty for none. By default, one such as normal or negative."""
    positive: str | None = None
    """The label that sensitivity refers to, if there is no negative label."""
    folds: int | None = Field(None, ge=2, le=100)
    """The number of cross-validation folds, which are grouped by patient. The default is 5."""
    fold_column: str | None = None
    """A column that says which fold each slide is held out in."""
    by_site: bool = False
    """Keep each site within one fold, which shows how well the model generalises to other sites."""
    patient_bags: bool = False
    """Join each patient's slides into one bag, and train on those bags."""
    annotations: Path | None = None
    """A folder of annotation files that are named after their slides."""
    mpp: float | None = Field(None, ge=MIN_MPP, le=MAX_MPP)
    """Microns per pixel of the slides, for feature files that do not state it."""
    name: str | None = None
    """The model's name. By default, that of the output folder."""
    purpose: str | None = None
    """What the model is for, in one line, shown beside its verdicts."""

    @model_validator(mode="after")
    def _check_one_scheme(self) -> Self:
        if self.split and (self.folds or self.by_site or self.fold_column):
            raise ValueError("give either a split or folds, not both")
        if self.folds and self.fold_column:
            raise ValueError("give either a number of folds or a column of them, not both")
        if self.task == "survival" and not self.time:
            raise ValueError("survival needs a time column and an event column")
        if self.order and self.task not in (None, "ordinal"):
            raise ValueError("an order is only for the task ordinal")
        if self.patient_bags and self.annotations is not None:
            raise ValueError("outlines belong to single slides, so they do not go with patient bags")
        return self


class TrainingSettings(Settings):
    epochs: int = Field(8, ge=1, le=10_000)
    """Passes over the training slides. A small cohort is repeated several times in each epoch."""
    warmup_epochs: int = Field(1, ge=0)
    """Epochs over which the learning rate rises."""
    patience: int = Field(3, ge=0)
    """Stop after this many epochs without a better validation result; 0 never stops early."""
    first_kept_epoch: int = Field(1, ge=1)
    """Epochs before this one are not candidates for the model."""
    keep_by: Literal["calibrated-loss", "loss", "auc"] = "calibrated-loss"
    """The validation metric that chooses the epoch. The calibrated loss ignores overconfidence."""
    learning_rate: float = Field(7e-4, gt=0)
    """Peak learning rate of AdamW."""
    final_rate_share: float = Field(0.01, ge=0, le=1)
    """Where the cosine decay ends, as a share of the peak."""
    weight_decay: float = Field(0.05, ge=0)
    """AdamW's weight decay."""
    batch_size: int = Field(8, ge=1)
    """Slides in each step."""
    averaging: float = Field(0.98, ge=0, lt=1)
    """Decay of the moving average of the weights. That average is validated and kept; 0 turns it off."""
    max_tiles: int = Field(2000, ge=1)
    """Larger bags are sampled to this size in training steps. Validation and analysis always see every tile."""
    kept_top_tiles: int = Field(64, ge=0)
    """A detector's sample always holds this many of the highest-scoring tiles, so that small lesions stay in."""
    tile_dropout: float = Field(0.9, ge=0, lt=1)
    """Each training step of a subtyper leaves out a random share of a slide's tiles, up to this."""
    tile_steps: int = Field(600, ge=1)
    """Steps in each round of fitting a self-trained tile classifier."""
    annotations_complete: bool = True
    """On an annotated slide, take tiles outside the outlines as negative. Turn this off for partial outlines."""
    validation_share: float = Field(0.15, gt=0, lt=0.5)
    """Share of the training patients set aside for choosing the epoch, thresholds and calibration."""
    error_rate: float = Field(0.05, gt=0, lt=0.5)
    """Share of each class's slides that may get a wrong verdict without being marked uncertain."""
    sensitivity: float | None = Field(None, gt=0, lt=1)
    """Set the verdict's threshold, on validation slides, so that this share of the positive slides is found."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the folds, the first weights and the order of slides."""


class RunSettings(Settings):
    external_features: Path | None = None
    """A folder of feature files of an external cohort, on which the finished model is tested."""
    external_labels: Path | None = None
    """The table of the external cohort, with the same target column."""
    workers: int | None = Field(None, ge=0, le=256)
    """Train this many folds at once. By default, as many as the cores and the memory allow."""

    @model_validator(mode="after")
    def _check_external(self) -> Self:
        if (self.external_features is None) != (self.external_labels is None):
            raise ValueError("an external test needs both its features and its labels")
        return self


class RecalibrationSettings(DeviceSettings, ImportSettings, OutcomeSettings):
    sensitivity: float | None = Field(None, gt=0, lt=1)
    """Set the verdict's threshold so that this share of the positive slides is found. By default, the model's own."""
    name: str | None = None
    """The model's name. By default, that of the output folder."""


class PoolingOptions(DeviceSettings, ImportSettings, TableSettings):
    """The settings of `pool`, which say how to find each slide's patient and how to read its features."""


_PAPER_SIZE = "paper"
_AS_PUBLISHED = {"patience": 0, "averaging": 0.0, "kept_top_tiles": 0, "tile_dropout": 0.0}

PRESETS: dict[str, dict[str, Any]] = {
    _PAPER_SIZE: {},  # Each method defines its own `paper_size`.
    "mvh-paper": _AS_PUBLISHED
    | {
        "epochs": 100,
        "warmup_epochs": 20,
        "first_kept_epoch": 50,
        "keep_by": "loss",
        "learning_rate": 1e-4,
        "weight_decay": 0.01,
        "batch_size": 4,
    },
    # These are the settings that the paper gives for "Snuffy DINO Exhaustive".
    "snuffy-paper": _AS_PUBLISHED
    | {
        "epochs": 200,
        "warmup_epochs": 0,
        "keep_by": "auc",
        "learning_rate": 2e-3,
        "final_rate_share": 0.0025,
        "weight_decay": 5e-3,
        "batch_size": 1,
        "max_tiles": 1_000_000,
    },
    "vit-b": VIT_B,
}


def split_settings(
    method: str, presets: Sequence[str], values: Mapping[str, Any]
) -> tuple[MethodSettings, TrainingSettings]:
    """Divide a flat list of settings into the method's and the training's.

    `values` override the presets, and may name one more preset under `preset`.
    """
    kind = method_class(method)
    values = dict(values)
    if "preset" in values:
        presets = [*presets, str(values.pop("preset"))]
    merged = dict(kind.training_defaults)
    for preset in presets:
        if preset not in PRESETS:
            raise SettingsError(f"There is no preset '{preset}'. Choose from {', '.join(PRESETS)}.")
        if preset == _PAPER_SIZE or (preset, method) == ("snuffy-paper", "snuffy"):
            merged |= kind.paper_size
        merged |= PRESETS[preset]
    merged |= values
    training = take_settings(TrainingSettings, merged)
    return kind(**merged), training
