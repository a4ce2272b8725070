"""What a job is, what a pool reports about its jobs, and the settings that say where they run."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from napari_mvh.errors import MvhError
from napari_mvh.progress import Event, Steps
from napari_mvh.settings import Settings

Job = Callable[[], Steps[Any]]
"""A function that starts some work. It must survive pickling and a second run, and name files by absolute paths."""


class WorkerSettings(Settings):
    workers: int | None = Field(None, ge=0, le=256)
    """Start this many worker processes, which share the cores and the GPUs. 0 does the work in this process."""
    scheduler: str | None = None
    """Join the dask cluster at this address, such as tcp://host:8786. Its workers must see the same files."""

    @model_validator(mode="after")
    def _check_one_place(self) -> Self:
        if self.workers is not None and self.scheduler:
            raise ValueError("give either workers or a scheduler, not both")
        return self

    @property
    def is_default(self) -> bool:
        """Whether the user has left it to us how many local workers to start."""
        return self.workers is None and not self.scheduler


@dataclass(frozen=True)
class Crash:
    """Takes the place of a job's result when its process ended, or when it met an unexpected error."""

    cause: str
    error: MvhError | None = None
    """The unexpected error, or None if the process ended."""


class Waiting(Event):
    """No job has anything to report just now."""


@dataclass(frozen=True)
class JobStarted(Event):
    key: Any


@dataclass(frozen=True)
class JobReport(Event):
    """An event from within a job."""

    key: Any
    event: Event


@dataclass(frozen=True)
class JobPostponed(Event):
    """The job crashed, and will be started once more after the others."""

    key: Any


@dataclass(frozen=True)
class JobDone(Event):
    key: Any
    result: Any
    """What the job returned, or a `Crash` if it crashed twice."""


def run_pickled(job: bytes) -> Steps[Any]:
    """Start a pickled job. A process that only passes a job on keeps it pickled, and so need not import torch."""
    return pickle.loads(job)()
