"""The result of one entry of a comparison on one fold, and the file that caches it."""

import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.errors import SettingsError
from napari_mvh.files import replacing
from napari_mvh.metrics.localisation import SlideHits
from napari_mvh.models.tasks.calibration import DecisionRule
from napari_mvh.results.evaluation.held_out import Located

FORMAT_VERSION = 3
_NO_RULE = DecisionRule(class_shares=[1], plausible_from=[0])


@dataclass(frozen=True)
class TrialFacts:
    parameters: int
    epochs: int
    kept_epoch: int
    training_seconds: float
    """This excludes the shared tile classifier."""
    training_cpu_seconds: float
    tile_classifier_seconds: float
    """The time that fitting the shared tile classifier took. It is 0 for a method that does not use it."""
    prediction_seconds: float
    own_score: str = ""
    """The name of the method's own tile score, if that was measured."""


@dataclass(frozen=True)
class TrialResult:
    """A trial's predictions, in the order of the fold's held-out slides."""

    facts: TrialFacts
    probabilities: Floats
    calls: Integers
    uncertain: Mask
    located: dict[str, list[Located]] = field(default_factory=dict)
    """The slides whose lesions are known, under "own" and "shared" for the two kinds of tile score."""
    rule: DecisionRule = _NO_RULE

    def save(self, path: Path) -> None:
        arrays = {"probabilities": self.probabilities, "calls": self.calls, "uncertain": self.uncertain}
        slides = {}
        for kind, located in self.located.items():
            arrays[f"{kind}_positive"] = np.concatenate([slide.positive for slide in located])
            arrays[f"{kind}_scores"] = np.concatenate([slide.scores for slide in located])
            slides[kind] = [(len(s.scores), s.hits and asdict(s.hits)) for s in located]
        rule = {"rule": self.rule.model_dump()}
        header = json.dumps({"format_version": FORMAT_VERSION, "facts": asdict(self.facts), "slides": slides} | rule)
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, header=np.frombuffer(header.encode(), np.uint8), **arrays)


def read_trial(path: Path) -> TrialResult | None:
    """Read a cached trial. Returns None if the file is missing or damaged, since the trial can be run again."""
    try:
        with path.open("rb") as stream, np.load(stream) as file:
            header = json.loads(file["header"].tobytes())
            located = {}
            for kind, slides in header["slides"].items():
                ends = np.cumsum([tiles for tiles, _ in slides])[:-1]
                parts = (np.split(file[f"{kind}_{name}"], ends) for name in ("positive", "scores"))
                located[kind] = [
                    Located(positive, scores, hits and SlideHits(**hits))
                    for (_, hits), positive, scores in zip(slides, *parts, strict=True)
                ]
            facts = TrialFacts(**header["facts"])
            rule = DecisionRule(**header["rule"])
            return TrialResult(facts, file["probabilities"], file["calls"], file["uncertain"], located, rule)
    except (OSError, EOFError, KeyError, TypeError, ValueError, SettingsError, zipfile.BadZipFile):
        return None
