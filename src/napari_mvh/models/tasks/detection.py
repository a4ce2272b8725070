"""Detection: does the slide hold a lesion, and where? One class means that nothing was found."""

from napari_mvh.arrays import Floats
from napari_mvh.models.tasks.calibration import choose_roi_threshold
from napari_mvh.models.tasks.classification import Classification
from napari_mvh.models.tasks.interface import Targets


class Detection(Classification):
    kind = "detection"
    is_focal = True

    def choose_roi_threshold(self, peak_scores: Floats, targets: Targets) -> float:
        return choose_roi_threshold(peak_scores, targets != self.negative)

    def patients_target(self, targets: Targets) -> int | None:
        """A patient is positive if any of their slides is."""
        found = targets[targets != self.negative]
        return super().patients_target(found) if len(found) else self.negative

    def patients_answer(self, answers: Floats) -> Floats:
        """A patient's answer is that of their most suspicious slide."""
        return answers[answers[:, self.negative].argmin()]

    def shown_probability(self, answer: Floats, class_index: int) -> float:
        return float(answer[self.findings].sum())

    @property
    def purpose(self) -> str:
        return f"Finds {' and '.join(self.finding_names)}"

    @property
    def introduction(self) -> str:
        return f"The label '{self.negative_name}' is taken as negative; the others are findings."

    def disagreement(self, prediction: str, *, has_rois: bool) -> str | None:
        is_clear = prediction == self.negative_name
        if is_clear and has_rois:
            return f"The verdict is '{prediction}', yet the ROIs mark suspicious tissue. Look at them."
        if not is_clear and not has_rois:
            return f"The verdict is '{prediction}', yet no region reaches the ROI threshold."
        return None
