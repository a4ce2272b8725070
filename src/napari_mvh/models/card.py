"""All that a model file says besides its weights. Loads no torch."""

import hashlib
import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator
from safetensors import SafetensorError, safe_open
from scipy.special import softmax

from napari_mvh.arrays import Floats
from napari_mvh.cohorts.seen import SeenPatients
from napari_mvh.errors import ModelError, SettingsError
from napari_mvh.features.adapters import offer_adapter
from napari_mvh.features.recipe import Identity
from napari_mvh.files import require_known_version
from napari_mvh.models.digest import DESCRIPTIVE_FIELDS, METADATA_KEY, model_digest
from napari_mvh.models.settings import AnyMethod
from napari_mvh.settings import Settings

FORMAT_VERSION = 2
_MAX_BYTES = 16 << 30
ADAPTER_KEY = "adapter"
"""The tensor that holds the bytes of the adapter file."""


class Calibration(Settings):
    """Platt scaling of a network's log-probabilities."""

    scale: float
    bias: tuple[float, ...]

    def apply(self, log_probabilities: Floats) -> Floats:
        return softmax(self.scale * log_probabilities.astype(np.float64) + self.bias, axis=-1)


class DecisionRule(Settings):
    """From calibrated probabilities to a verdict."""

    class_shares: tuple[PositiveFloat, ...]
    """Of the validation slides. The verdict is the class that most exceeds its share; with two, it is the threshold."""
    plausible_from: tuple[float, ...]
    """A class belongs to the conformal set from this probability on."""

    def decide(self, probabilities: Floats) -> tuple[int, bool]:
        """The class, and whether it is uncertain: it is, unless that class is the only plausible one."""
        verdict = int(np.argmax(probabilities / self.class_shares))
        return verdict, np.flatnonzero(probabilities >= self.plausible_from).tolist() != [verdict]


class ModelCard(Settings):
    format_version: int = FORMAT_VERSION
    name: str
    formerly: str = ""
    """The name under which an earlier release shipped this model."""
    digest: str = ""
    """What the model is known by. Empty before it is sealed, and in results from before there were digests."""
    purpose: str
    """What the model is for, in one line."""
    validation: str
    """How it was validated, in one line."""
    classes: tuple[str, ...] = Field(min_length=2, max_length=1000)
    negative: str | None
    """The class that means "nothing found". A model with one is a detector; one without is a subtyper."""
    maps_tissue: bool = False
    """Its classes are kinds of tissue, which it maps and measures. It gives no verdict on a slide as a whole."""
    feature_width: int = Field(ge=1)
    tile_map_side: int = Field(0, ge=0, le=64, multiple_of=2)
    """If not 0, a tile's features end in a square map of this side: the log-odds of the one finding, row by row."""
    tile_map_doubt: float = Field(0, ge=0)
    """The log-odds that this map loses where no tile nearby scores as the finding."""
    identity: Identity | None
    """None for a model trained on features of unknown origin, which can analyse only feature files."""
    extractor: str = ""
    """Another tool's name for the encoder, if it made the training features."""
    method: AnyMethod
    calibrations: tuple[Calibration, ...] = Field(min_length=1, max_length=100)
    """One for each network of the ensemble."""
    rule: DecisionRule
    roi_threshold: float = Field(0.5, gt=0, lt=1)
    seen: SeenPatients = SeenPatients()

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        per_class = [self.rule.class_shares, self.rule.plausible_from, *(c.bias for c in self.calibrations)]
        if any(len(values) != len(self.classes) for values in per_class) or self.negative not in (None, *self.classes):
            raise ValueError("its parts disagree about the classes")
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("it names a class twice")
        if self.maps_tissue and self.negative is not None:
            raise ValueError("a tissue map has no negative class")
        if self.tile_map_side and (len(self.findings) != 1 or self.tile_map_side**2 > self.feature_width):
            raise ValueError("its map of each tile does not fit its classes or its features")
        return self

    def is_same_model(self, other: "ModelCard") -> bool:
        """Whatever they are called. Without a digest, the fitted numbers on the cards have to tell."""
        if self.digest and other.digest:
            return self.digest == other.digest
        return self.model_dump(exclude=DESCRIPTIVE_FIELDS) == other.model_dump(exclude=DESCRIPTIVE_FIELDS)

    @property
    def adapter(self) -> str | None:
        return None if self.identity is None else self.identity.adapter

    @property
    def negative_index(self) -> int | None:
        return None if self.negative is None else self.classes.index(self.negative)

    @property
    def findings(self) -> list[str]:
        """The classes that have heatmaps and ROIs."""
        return [name for name in self.classes if name != self.negative]


def read_card(path: Path) -> ModelCard:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ModelError(f"is larger than the {_MAX_BYTES >> 30} GB allowed for a model.", path)
        with safe_open(path, "np") as file:
            content = json.loads((file.metadata() or {})[METADATA_KEY])
        require_known_version(content.get("format_version"), FORMAT_VERSION, path)
        card = ModelCard(**content)
        if not card.digest:
            card = card.model_copy(update={"digest": model_digest(path.read_bytes())})
    except (OSError, SafetensorError, KeyError, ValueError, AttributeError, RecursionError, SettingsError) as error:
        raise ModelError(f"is not a napari-mvh model, or is damaged ({error}). Copy it again.", path) from error
    if card.adapter is not None:
        offer_adapter(card.adapter, partial(read_adapter, path, card.adapter))
    return card


def read_adapter(path: Path, digest: str) -> bytes:
    """The adapter file that travels in a model file."""
    with suppress(OSError, SafetensorError, TypeError), safe_open(path, "np") as file:
        content = file.get_tensor(ADAPTER_KEY).tobytes()
        if hashlib.sha256(content).hexdigest() == digest:
            return content
    raise ModelError("is damaged: it lacks the adapter that it was trained with. Copy it again.", path)
