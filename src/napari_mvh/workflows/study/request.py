"""A request to train, from flags, keywords or a study's file, and back to such a file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field

from napari_mvh.cohorts.labels import Labels, choose_negative, choose_positive
from napari_mvh.cohorts.tables import column_key
from napari_mvh.cohorts.targets import read_target
from napari_mvh.errors import MvhError, SettingsError
from napari_mvh.models.registry import DEFAULT_METHOD
from napari_mvh.settings import ONE_OR_SEVERAL, Settings, take_settings
from napari_mvh.training.settings import MapStudy, RunSettings, Study, StudySettings, plan_study
from napari_mvh.workflows.study.study_file import METHOD_SETTINGS, write_study_file

Design = TypeVar("Design", bound=StudySettings)


class StudyInputs(Settings):
    """What both training and comparing are told besides their settings."""

    features: Path
    labels: Path | None = None
    out: Path
    target: Annotated[list[str], ONE_OR_SEVERAL] = Field(default_factory=list)
    presets: Annotated[list[str], ONE_OR_SEVERAL] = Field(default_factory=list)


class _TrainingInputs(StudyInputs):
    method: str = DEFAULT_METHOD
    tissue_map: bool = False
    lymph_nodes: bool = False


def require_given(values: dict[str, Any], *names: str) -> None:
    if missing := [name for name in names if values.get(name) is None]:
        raise SettingsError(
            f"Give the {' and the '.join(missing)}, on the command line or in a study's file (--config)."
        )


def plan_training(values: dict[str, Any]) -> tuple[Path, Study | MapStudy]:
    """The folder of features, and the study."""
    require_given(values, "features", "out")
    inputs = take_settings(_TrainingInputs, values)
    design = take_settings(StudySettings, values).model_copy(update={"target": next(iter(inputs.target), None)})
    run = take_settings(RunSettings, values)
    flags = {"tissue_map": inputs.tissue_map, "lymph_nodes": inputs.lymph_nodes}
    study = plan_study(inputs.labels, inputs.out, design, inputs.method, inputs.presets, values, **flags)
    if isinstance(study, Study):
        return inputs.features, replace(study, targets=inputs.target, run=run)
    if run.external_features is not None:
        raise SettingsError("A tissue map gives no verdict on a slide, so it takes no external test.")
    return inputs.features, study


def read_each_target(table: Path, design: Design, columns: Sequence[str]) -> list[tuple[Labels, Design]]:
    """Survival, if it is asked for, and each column. A label that is named holds for the columns that have it."""
    order = [name.strip() for name in (design.order or "").split(",") if name.strip()]
    designs = _one_for_each_target(design, columns or list(filter(None, [design.target])))
    found = [(read_target(table, own, own.task, order, own.fold_column), own) for own in designs]
    for setting, choose in (("negative", choose_negative), ("positive", choose_positive)):
        if wanted := getattr(design, setting):
            found = _only_where_known(found, setting, wanted, choose)
    return found


def _one_for_each_target(design: Design, columns: Sequence[str]) -> list[Design]:
    keys = list(map(column_key, columns))
    if repeated := [column for column, key in zip(columns, keys, strict=True) if keys.count(key) > 1]:
        raise SettingsError(f"The target '{repeated[0]}' is given twice. Keep one.")
    kind = "ordinal" if design.order else None if design.task == "survival" else design.task
    plain = design.model_copy(update={"task": kind, "time": None, "event": None})
    of_survival = {column_key(name) for name in (design.time, design.event) if name}
    others = [plain.model_copy(update={"target": name}) for name in columns if column_key(name) not in of_survival]
    if not design.time:
        return others or [plain]
    if kind and not others:
        raise SettingsError(f"A time and an event are for survival. Name a target for the task {kind}.")
    return [design.model_copy(update={"task": "survival", "target": None, "order": None}), *others]


def _only_where_known(
    targets: Sequence[tuple[Labels, Design]], setting: str, label: str, choose: Callable[[list[str], str, Path], object]
) -> list[tuple[Labels, Design]]:
    """The targets, with a named label taken back from those that lack it. One must have it."""
    kept = []
    refusals: list[MvhError] = []
    for labels, design in targets:
        try:
            if labels.kind != "classification":
                raise SettingsError(f"The task {labels.kind} has no {setting} label. Leave that out.")
            choose(sorted({row.label for row in labels.rows if row.label}), label, labels.path)
            kept.append((labels, design))
        except MvhError as error:
            refusals.append(error)
            kept.append((labels, design.model_copy(update={setting: None})))
    if len(refusals) == len(targets):
        raise refusals[0]
    return kept


def write_study(features: Path, study: Study | MapStudy) -> None:
    values: dict[str, Any] = {"features": features, "labels": study.table, "out": study.out}
    values |= study.design.model_dump()
    if isinstance(study, MapStudy):
        values |= {"tissue_map": True, "seed": study.seed}
    else:
        values |= {"target": list(study.targets) or study.design.target, **study.run.model_dump(exclude={"workers"})}
        values |= {"lymph_nodes": study.lymph_nodes, "method": study.method.method}
        values |= {METHOD_SETTINGS: study.method.as_asked(), "training": study.settings.model_dump()}
    write_study_file(study.out, "train", values)
