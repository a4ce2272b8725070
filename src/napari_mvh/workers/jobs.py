"""What a job is, and where a batch of them may run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from napari_mvh.progress import Steps
from napari_mvh.settings import Settings

Job = Callable[[], Steps[Any]]
"""It must survive pickling and being run twice, and name its files by absolute paths."""
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT")


class WorkerSettings(Settings):
    workers: int | None = Field(None, ge=0, le=256)
    """Start this many dask workers here, which share out the cores and the GPUs. 0 works in this very process."""
    scheduler: str | None = None
    """Join the dask cluster at this address, such as tcp://host:8786. Its workers must see the same files."""

    @model_validator(mode="after")
    def _check_one_place(self) -> Self:
        if self.workers is not None and self.scheduler:
            raise ValueError("give either workers or a scheduler, not both")
        return self

    @property
    def is_default(self) -> bool:
        """Whether the work is for child processes of this one, without dask."""
        return self.workers is None and not self.scheduler


@dataclass(frozen=True)
class Crash:
    """In place of the result of a job whose process ended."""

    cause: str


@dataclass(frozen=True)
class Underway:
    """Says which job a report is from."""

    key: Any


@dataclass(frozen=True)
class PutOff:
    """The job is no longer under way, and will start again later."""

    key: Any


@dataclass(frozen=True)
class Done:
    key: Any
    result: Any
