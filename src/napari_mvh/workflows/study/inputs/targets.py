"""Reads the targets of a study from its table. Training and comparing share this. Loads no torch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field

from napari_mvh.cohorts.labels import Labels, choose_negative, choose_positive
from napari_mvh.cohorts.tables import column_key
from napari_mvh.cohorts.targets import read_target
from napari_mvh.errors import MvhError, SettingsError
from napari_mvh.settings import ONE_OR_SEVERAL, Settings
from napari_mvh.training.settings import StudySettings

Design = TypeVar("Design", bound=StudySettings)


class StudyInputs(Settings):
    """The files and the targets that both training and comparing are given."""

    features: Path
    labels: Path | None = None
    out: Path
    target: Annotated[list[str], ONE_OR_SEVERAL] = Field(default_factory=list)
    """The columns to predict. By default, the one called label, diagnosis or the like."""
    presets: Annotated[list[str], ONE_OR_SEVERAL] = Field(default_factory=list)
    """Named groups of settings, such as `paper`. Other settings override them."""


def require_given(values: dict[str, Any], *names: str) -> None:
    if missing := [name for name in names if values.get(name) is None]:
        raise SettingsError(f"Give the {' and the '.join(missing)}, on the command line or in a study file (--config).")


def read_each_target(table: Path, design: Design, columns: Sequence[str]) -> list[tuple[Labels, Design]]:
    """Read each target's labels, and give each its own copy of the design.

    Survival comes first if it is asked for, and then `columns`. A negative or positive label that the user named
    applies to the columns that contain it.
    """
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
    plain = design.model_copy(update={"task": kind, "time": None, "event": None, "event_value": None})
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
    """Remove a named label from the design of each target that lacks it. At least one target must have it."""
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
