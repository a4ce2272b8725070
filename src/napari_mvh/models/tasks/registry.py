"""The kinds of task, and choosing one for a card or a label table."""

from collections.abc import Sequence

from napari_mvh.models.tasks.detection import Detection
from napari_mvh.models.tasks.interface import Task
from napari_mvh.models.tasks.subtyping import Subtyping
from napari_mvh.models.tasks.tissue_mapping import TissueMapping

TASKS: dict[str, type[Task]] = {task.kind: task for task in (Detection, Subtyping, TissueMapping)}


def task_for(classes: Sequence[str], negative: str | None, kind: str | None = None) -> Task:
    """Build a task. Without `kind`, as for slide labels and in 0.1's files, a negative class means detection."""
    kind = kind or (Subtyping if negative is None else Detection).kind
    return TASKS[kind](tuple(classes), None if negative is None else classes.index(negative))
