"""The interface of a task. Code elsewhere asks a task what to do, and never which kind it is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from napari_mvh.arrays import Floats, Integers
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


class Conclusion(NamedTuple):
    """A model's answer for a slide."""

    probabilities: Floats
    class_index: int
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
    least_roi_tiles: ClassVar[float] = 0.08
    """The smallest ROI, as a share of a tile's area."""
    fewest_classes: ClassVar[int] = 1
    default_roi_threshold: ClassVar[float] = 0.5

    classes: tuple[str, ...]
    """The names of the head's outputs. Each tile gets a score for each."""
    negative: int | None = None
    """The class that means "nothing found", if there is one."""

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

    @abstractmethod
    def slide_weights(self, targets: Targets) -> Floats:
        """How much each training slide counts. The weights average 1."""

    @abstractmethod
    def loss(self, logits: "Tensor", target: Any) -> "Tensor":
        """The loss of one slide's head outputs."""

    @abstractmethod
    def combine(self, bag_logits: "Tensor", vote_logits: "Tensor", vote_share: float) -> "Tensor":
        """Join the aggregator's and the tile classifier's answers into the network's, before calibration."""

    @abstractmethod
    def validate(self, outputs: Floats, targets: Targets) -> ValidationFigures: ...

    # Calibration, on validation slides

    @abstractmethod
    def calibrate(self, outputs: Floats, targets: Targets) -> Calibration: ...

    @abstractmethod
    def calibrated(self, outputs: Floats, calibration: Calibration) -> Floats:
        """A network's outputs as the answer that a user sees."""

    @abstractmethod
    def fit_rule(self, probabilities: Floats, targets: Targets, error_rate: float) -> DecisionRule: ...

    @abstractmethod
    def calibration_warnings(self, targets_by_fold: list[Targets], error_rate: float) -> list[str]: ...

    def choose_roi_threshold(self, peak_scores: Floats, targets: Targets) -> float:
        return self.default_roi_threshold

    def border_score(self, roi_threshold: float) -> float:
        """The score at which a finding begins. Outlines are refined across it."""
        return roi_threshold

    # Answers and metrics

    @abstractmethod
    def tile_scores(self, tile_logits: "Tensor") -> Floats:
        """Each tile's score for each output, from 0 to 1."""

    @abstractmethod
    def conclude(self, probabilities: Floats, tile_scores: Floats, rule: DecisionRule) -> Conclusion: ...

    @abstractmethod
    def measure(
        self, resamples: "Resamples", targets: Targets, probabilities: Floats, calls: Integers
    ) -> dict[str, Floats]:
        """Each slide-level metric by its name in metrics.json: for the cohort, then for each resample."""

    @abstractmethod
    def priority(self, probabilities: Mapping[str, float], prediction: str) -> float:
        """The probability by which a worklist is sorted."""

    # Wording

    @property
    @abstractmethod
    def purpose(self) -> str:
        """The start of a sentence, such as "Finds tumour"."""

    @property
    @abstractmethod
    def introduction(self) -> str:
        """What a user is told about the task before training starts."""

    @abstractmethod
    def headline(self, prediction: str | None, *, uncertain: bool, percent_analysed: int | None) -> str:
        """The answer in one line. `percent_analysed` is None once the analysis is complete."""

    def roi_class(self, class_name: str) -> str:
        """What a finding's ROIs are called."""
        return class_name

    def disagreement(self, prediction: str, *, has_rois: bool) -> str | None:
        """A warning, if the verdict and the ROIs contradict each other."""
        return None
