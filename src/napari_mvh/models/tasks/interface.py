"""The interface of a task. Code elsewhere asks a task what to do, and never which kind it is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.models.tasks.calibration import Calibration, DecisionRule

if TYPE_CHECKING:
    from torch import Tensor

    from napari_mvh.metrics.resampling import Resamples

Targets = NDArray[Any]
"""One row for each slide, as `Task.encode` gives them."""


class ValidationFigures(NamedTuple):
    """The figures by which an epoch is chosen."""

    loss: float
    calibrated_loss: float
    auc: float | None
    """Or, for a task without classes, the concordance."""


class Yardstick(NamedTuple):
    """The metric that says whether a model is any good. 1 is perfect."""

    key: str
    title: str
    chance: float

    def skill(self, value: float) -> float:
        """0 for chance, and 1 for perfect."""
        return (value - self.chance) / (1 - self.chance)


class Conclusion(NamedTuple):
    """A model's answer for a slide."""

    probabilities: Floats
    """The calibrated answer: each verdict's probability or, for a task without them, one number."""
    class_index: int
    """Which of the task's `verdicts`."""
    uncertain: bool


@dataclass(frozen=True)
class Task(ABC):
    """What a model predicts: its target's encoding, head, loss, calibration, metrics and wording."""

    kind: ClassVar[str]
    """Its name in a model's card."""
    is_focal: ClassVar[bool] = False
    """Whether a few tiles decide the slide, as a lesion's do. They are then sought out, measured and scored by FROC."""
    is_composition: ClassVar[bool] = False
    """Whether the answer is how much there is of each class, and not a verdict."""
    is_score: ClassVar[bool] = False
    """Whether a slide lies somewhere from low to high. Its classes then only name the two ends."""
    has_probabilities: ClassVar[bool] = True
    """Whether the answer is a probability for each verdict, and not one number."""
    estimate_name: ClassVar[str] = ""
    """What that number is called."""
    is_of_patients: ClassVar[bool] = False
    """Whether the target belongs to the patient, so that figures by patient lead."""
    yardstick: ClassVar[Yardstick] = Yardstick("auc", "AUC", 0.5)
    least_roi_tiles: ClassVar[float] = 0.08
    """The smallest ROI, as a share of a tile's area."""
    fewest_classes: ClassVar[int] = 1
    default_roi_threshold: ClassVar[float] = 0.5

    classes: tuple[str, ...]
    """The names of the head's outputs. Each tile gets a score for each."""
    negative: int | None = None
    """The class that means "nothing found", if there is one."""
    positive: int | None = None
    """For a task without a negative class: the class whose sensitivity is meant."""
    grades: tuple[str, ...] = ()
    """For ordered grades: their names, from the lowest."""

    @property
    def verdicts(self) -> tuple[str, ...]:
        """What a slide can be called."""
        return self.classes

    @property
    def probability_names(self) -> tuple[str, ...]:
        return self.verdicts if self.has_probabilities else ()

    @property
    def answer_width(self) -> int:
        return len(self.probability_names) or 1

    @property
    def positives(self) -> list[int]:
        """The verdicts that count as positive in sensitivity and specificity. Empty where none is singled out."""
        return self.findings if self.is_focal else [] if self.positive is None else [self.positive]

    @property
    def head_width(self) -> int:
        return len(self.classes)

    @property
    def negative_name(self) -> str | None:
        return None if self.negative is None else self.classes[self.negative]

    @property
    def findings(self) -> list[int]:
        """The classes that have heatmaps and ROIs."""
        return [index for index in range(len(self.classes)) if index != self.negative]

    @property
    def finding_names(self) -> list[str]:
        return [self.classes[index] for index in self.findings]

    # Training

    @abstractmethod
    def encode(self, label: str) -> Any:
        """Turn a label table's cell into a slide's target."""

    def goals(self, targets: Targets) -> Targets:
        """The targets of a fit's slides as its loss takes them. Each may depend on all the others."""
        return targets

    def classes_of(self, goals: Targets) -> Integers:
        """Each slide's class, for what can only learn from classes, such as CLAM's clustering."""
        return goals

    @abstractmethod
    def as_numbers(self, targets: Targets) -> Floats:
        """The targets as (slides, `answer_width`), so that their mean over a group of slides is an answer."""

    @abstractmethod
    def slide_weights(self, targets: Targets) -> Floats:
        """How much each training slide counts. The weights average 1."""

    @abstractmethod
    def loss(self, logits: "Tensor", goals: "Tensor") -> "Tensor":
        """Each slide's loss, from (slides, `head_width`) outputs."""

    @abstractmethod
    def combine(self, bag_logits: "Tensor", vote_logits: "Tensor", vote_share: float) -> "Tensor":
        """Join the aggregator's and the tile classifier's answers into the network's, before calibration."""

    @abstractmethod
    def validate(self, outputs: Floats, targets: Targets) -> ValidationFigures: ...

    # Calibration, on validation slides

    @abstractmethod
    def calibrate(self, outputs: Floats, targets: Targets) -> Calibration: ...

    @property
    def readout(self) -> Floats:
        """(`head_width`, `answer_width`): from a network's outputs to what is calibrated."""
        return np.eye(self.head_width)

    def calibrated(self, outputs: Floats, calibration: Calibration) -> Floats:
        """A network's outputs as the answer that a user sees."""
        read = outputs @ self.readout
        return calibration.apply(read) if self.has_probabilities else calibration.scale * read + calibration.bias

    @abstractmethod
    def fit_rule(
        self, answers: Floats, targets: Targets, error_rate: float, sensitivity: float | None = None
    ) -> DecisionRule: ...

    @abstractmethod
    def calibration_warnings(self, targets_by_fold: list[Targets], error_rate: float) -> list[str]: ...

    def choose_roi_threshold(self, peak_scores: Floats, targets: Targets) -> float:
        return self.default_roi_threshold

    def border_score(self, roi_threshold: float) -> float:
        """The score at which a finding begins. Outlines are refined across it."""
        return roi_threshold

    # Answers and metrics

    def tile_scores(self, tile_logits: "Tensor") -> Floats:
        """Each tile's score for each output, from 0 to 1."""
        return tile_logits.cpu().double().softmax(1).numpy()

    def decide(self, answer: Floats, rule: DecisionRule) -> Conclusion:
        return Conclusion(answer, *rule.decide(answer))

    def conclude(self, answer: Floats, tile_scores: Floats, rule: DecisionRule) -> Conclusion:
        return self.decide(answer, rule)

    def estimate(self, answer: Floats, rule: DecisionRule) -> dict[str, float]:
        """What an answer holds besides probabilities, by its names in result.json and predictions.csv."""
        return {}

    def patients_target(self, targets: Targets) -> Any | None:
        """The target of a patient with these slides. None if they do not make one."""
        return targets[0] if (targets == targets[0]).all() else None

    def telling_groups(self, targets: Targets) -> list[Mask]:
        """The groups of slides whose smallest limits what a cohort can show."""
        return [targets == target for target in np.unique(targets)]

    def patients_answer(self, answers: Floats) -> Floats:
        return answers.mean(0)

    @abstractmethod
    def skill(self, resamples: "Resamples", targets: Targets, answers: Floats) -> Floats:
        """The `yardstick`: for the cohort, then for each resample."""

    @abstractmethod
    def measure(self, resamples: "Resamples", targets: Targets, answers: Floats, calls: Integers) -> dict[str, Floats]:
        """Each metric by its name in metrics.json, likewise."""

    def details(self, resamples: "Resamples", targets: Targets, answers: Floats, calls: Integers) -> dict[str, Any]:
        """What metrics.json holds besides single figures."""
        return {}

    def sure_errors(self, targets: Targets, conclusions: Sequence[Conclusion], margins: Floats) -> Mask | None:
        """The slides whose errors the rule's `error_rate` is to bound. None where it promises nothing."""
        return None

    def shown_probability(self, answer: Floats, class_index: int) -> float | None:
        """The one that a worklist shows."""
        return float(answer[class_index]) if self.has_probabilities else None

    def priority(self, answer: Floats, class_index: int) -> float:
        """What a worklist is sorted by."""
        return self.shown_probability(answer, class_index) or 0.0

    # Wording

    @property
    @abstractmethod
    def purpose(self) -> str:
        """The start of a sentence, such as "Finds tumour"."""

    @property
    @abstractmethod
    def introduction(self) -> str:
        """What a user is told about the task before training starts."""

    def verdict(self, answer: Floats, class_index: int) -> str:
        return self.verdicts[class_index]

    def headline(self, prediction: str | None, *, uncertain: bool, percent_analysed: int | None) -> str:
        """The answer in one line. `percent_analysed` is None once the analysis is complete."""
        if percent_analysed is not None:
            return f"Provisional ({percent_analysed}% analysed): {prediction or 'nothing found so far'}"
        return f"Uncertain (leans to {prediction})" if uncertain else f"Prediction: {prediction}"

    def explain(self, estimate: Mapping[str, float], rule: DecisionRule) -> str:
        """What stands under the headline in place of probabilities."""
        return ""

    def why_not_the_likeliest(self, rule: DecisionRule) -> str:
        if rule.operating_point is not None:
            return f"its threshold was set for a sensitivity of {100 * rule.operating_point.sensitivity:g}%"
        return "its threshold allows for how rare it was in training"

    def truth_columns(self, target: Any) -> dict[str, object]:
        """A slide's target, by its columns in predictions.csv."""
        return {"label": self.verdicts[target]}

    def roi_class(self, class_name: str) -> str:
        """What a finding's ROIs are called."""
        return class_name

    def disagreement(self, prediction: str, *, has_rois: bool) -> str | None:
        """A warning, if the verdict and the ROIs contradict each other."""
        return None
