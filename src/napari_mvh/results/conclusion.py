"""The reviewer's conclusion on a slide, and what is still unfinished when they tick it as reviewed."""

from collections.abc import Sequence

from napari_mvh.regions.roi import Roi
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.review import Review, finding_meant, outline_classes
from napari_mvh.text import counted


def conclusion_of(review: Review, analysis: Analysis | None, rois: Sequence[Roi]) -> str:
    """Return the reviewer's own words or, on a detector's reviewed slide, the class that their decisions imply.

    Return "" if there is no conclusion. `rois` must be `review.rois(analysis)`.
    """
    if review.remarks.conclusion or not review.finished or analysis is None or analysis.card.negative is None:
        return review.remarks.conclusion
    findings = [(finding_meant(roi.class_name, analysis.card), roi.state) for roi in rois]
    if accepted := [name for name in analysis.card.findings if (name, "accepted") in findings]:
        return " and ".join(accepted)
    is_whole = analysis.status == "complete" and not review.is_ahead_of(analysis)
    is_clear = is_whole and not unchecked_among(rois) and not _of_other_classes(rois, analysis)
    return analysis.card.negative if is_clear else ""


def _of_other_classes(rois: Sequence[Roi], analysis: Analysis) -> bool:
    """Return whether a person has outlined a possible lesion under a class that the model does not know."""
    classes = outline_classes(analysis.card)
    names = {roi.class_name for roi in rois if roi.state == "accepted" and roi.is_finding}
    return any(classes.is_in_doubt(name) and not finding_meant(name, analysis.card) for name in names)


def unchecked_among(rois: Sequence[Roi]) -> int:
    return sum(roi.state == "open" for roi in rois)


def reasons_to_ask(review: Review, analysis: Analysis | None, rois: Sequence[Roi]) -> list[str]:
    """List what is unfinished about a slide, as sentences for the reviewer."""
    reasons = []
    if analysis is None or analysis.status == "failed":
        reasons.append("It has not been analysed.")
    elif analysis.status == "no_tissue":
        reasons.append("No tissue was found on it.")
    elif analysis.status == "partial":
        reasons.append(f"Only {analysis.percent_analysed}% of its tissue was analysed.")
    elif review.is_ahead_of(analysis):
        reasons.append("It was analysed before your corrections.")
    elif analysis.scope.problems and analysis.nodes is not None and review.remarks.nodes is None:
        reasons.append("The model could not judge it, and counted no node on it. Enter any in the Case tab.")
    # A tissue map's regions are not meant to be checked one by one.
    if (unchecked := unchecked_among(rois)) and not (analysis and analysis.card.task.is_composition):
        reasons.append(f"It has {counted(unchecked, 'unchecked finding')}.")
    return reasons
