"""A request to train, from flags, keywords or a study's file, and back to such a file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field, field_validator

from napari_mvh.cohorts.labels import Labels, choose_negative, choose_positive
from napari_mvh.cohorts.tables import column_key
from napari_mvh.cohorts.targets import TargetKind, read_target
from napari_mvh.errors import CohortError, SettingsError
from napari_mvh.models.registry import DEFAULT_METHOD
from napari_mvh.settings import Settings, take_settings
from napari_mvh.training.settings import MapStudy, RunSettings, Study, StudySettings, plan_study
from napari_mvh.workflows.study.study_file import METHOD_SETTINGS, write_study_file

Design = TypeVar("Design", bound=StudySettings)


class StudyInputs(Settings):
    """What both training and comparing are told besides their settings."""

    features: Path
    labels: Path | None = None
    out: Path
    target: list[str] = Field(default_factory=list)
    presets: list[str] = Field(default_factory=list)

    @field_validator("target", "presets", mode="before")
    @classmethod
    def _one_or_several(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names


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
    columns = list(columns) or [design.target] * bool(design.target)  # type: ignore[list-item]
    keys = list(map(column_key, columns))
    if repeated := [column for column, key in zip(columns, keys, strict=True) if keys.count(key) > 1]:
        raise SettingsError(f"The target '{repeated[0]}' is given twice. Keep one.")
    outcome = {column_key(name) for name in (design.time, design.event) if name and design.task == "survival"}
    kind: TargetKind | None = "ordinal" if design.order else None if design.task == "survival" else design.task
    wanted: list[dict[str, Any]] = [{"task": "survival", "target": None, "order": None}] * bool(design.time)
    wanted += [
        {"task": kind, "target": column, "time": None, "event": None}
        for column in columns or [None] * (not design.time)  # type: ignore[list-item]
        if column_key(column or "") not in outcome
    ]
    if design.task not in (None, "survival") and len(wanted) == 1 and design.time:
        raise SettingsError(f"A time and an event are for survival. Name a target for the task {design.task}.")
    order = [name.strip() for name in (design.order or "").split(",") if name.strip()]
    designs = [design.model_copy(update=changes) for changes in wanted]
    found = [(read_target(table, own, own.task, order, own.fold_column), own) for own in designs]
    for setting, choose in (("negative", choose_negative), ("positive", choose_positive)):
        refusals: dict[int, Exception] = {}
        for place, (labels, own) in enumerate(found if getattr(design, setting) else []):
            try:
                if labels.kind != "classification":
                    raise SettingsError(f"The task {labels.kind} has no {setting} label. Leave that out.")
                choose(sorted({row.label for row in labels.rows if row.label}), getattr(design, setting), table)
            except (CohortError, SettingsError) as error:
                refusals[place] = error
                found[place] = labels, own.model_copy(update={setting: None})
        if len(refusals) == len(found):
            raise refusals[0]
    return found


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
