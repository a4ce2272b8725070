"""Tests a study's model on an external cohort."""

from dataclasses import dataclass

from napari_mvh.cohorts.labels import Labels, column_titles
from napari_mvh.cohorts.tables import column_key
from napari_mvh.cohorts.targets import OutcomeSettings
from napari_mvh.errors import FeatureError
from napari_mvh.models.model import Model
from napari_mvh.progress import Steps
from napari_mvh.results.evaluation.held_out import Evaluation
from napari_mvh.results.evaluation.verdicts import Verdict
from napari_mvh.workflows.extraction.imported import hints_for
from napari_mvh.workflows.study.inputs.feature_checks import CheckedFeatures
from napari_mvh.workflows.study.inputs.new_cohort import check_new_cohort, record_seen
from napari_mvh.workflows.study.inputs.patient_bags import check_joinable
from napari_mvh.workflows.study.inputs.training_data import TrainingData
from napari_mvh.workflows.study.train.folds import predict_held_out
from napari_mvh.workflows.study.train.request import Study

_NEEDED_IN_BOTH = ("target", "time", "event", "event_value")
_USED_WHERE_PRESENT = ("slide_column", "patient_column", "site_column")


@dataclass(frozen=True)
class External:
    labels: Labels
    checked: CheckedFeatures
    joins_patients: bool


def check_external(study: Study, data: TrainingData) -> Steps[External | None]:
    """Read and check the external cohort before training, so that a fault in it wastes no training time."""
    features, table = study.run.external_features, study.run.external_labels
    if features is None or table is None:
        return None
    design, target = study.design, data.labels.target
    titles = set(map(column_key, column_titles(table)))
    columns = {name: getattr(design, name) for name in _NEEDED_IN_BOTH}
    columns |= {name: own for name in _USED_WHERE_PRESENT if column_key(own := getattr(design, name) or "") in titles}
    if column_key(target) in titles:
        columns["target"] = target
    settings = OutcomeSettings(
        **columns, subgroup=[name for name in design.subgroup or [] if column_key(name) in titles]
    )
    task = data.problem.task
    hints = hints_for(design.model_copy(update={"coords": None}), None, None)
    seen = yield from record_seen(data.learned)
    labels, checked = yield from check_new_cohort(task, features, table, settings, seen, hints)
    if differences := checked.usual.differences(data.usual):
        raise FeatureError(f"does not fit the training features: it has {'; '.join(differences)}.", features)
    study.method.check_coordinates(features, present=checked.has_coordinates)
    joins_patients = data.joins_patients and any(member.row.patient for member in checked.cohort.members)
    if joins_patients:
        check_joinable(checked.cohort.members, task, table)
    return External(labels, checked, joins_patients)


def evaluate_externally(model: Model, external: External) -> Steps[Evaluation]:
    task = model.card.task
    checked = external.checked
    slides = checked.examples(task)
    found = yield from predict_held_out(model, slides, "External test", {}, external.joins_patients)
    verdicts = [
        Verdict(member, slide.label, conclusion, model.card.rule)
        for member, slide, conclusion in zip(checked.cohort.members, slides, found.conclusions, strict=True)
    ]
    return Evaluation(
        task, verdicts, [], checked.notes, checked.cohort.left_out, found.joined, external.labels.subgroup_titles
    )
