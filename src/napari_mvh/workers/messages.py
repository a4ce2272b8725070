"""What a supervisor and its child process say to each other."""

from dataclasses import dataclass
from typing import Any

from napari_mvh.errors import MvhError
from napari_mvh.progress import Event, Viewport

LOW_PRIORITY_VARIABLE = "NAPARI_MVH_LOW_PRIORITY"
"""Asks the child to lower its own priority. On Windows, the process that a supervisor starts may be only a launcher."""


@dataclass(frozen=True)
class Start:
    """Run a job."""

    pickled_job: bytes
    """It stays pickled until the child is ready for it, because unpickling may import torch or fail."""
    resident: type | None = None
    """If given, the job is called with the child's one instance of this class, which lasts from job to job."""


@dataclass(frozen=True)
class Preload:
    """Import these modules, and then run a job that loads more. It gets no answer."""

    modules: tuple[str, ...]
    pickled_job: bytes | None = None


@dataclass(frozen=True)
class MoveViewport:
    """Tell the job that the user has moved to another part of the slide."""

    viewport: Viewport | None


@dataclass(frozen=True)
class Stop:
    """Cancel the job, let it clean up, and exit."""


@dataclass(frozen=True)
class Finished:
    result: Any


@dataclass(frozen=True)
class Failed:
    error: MvhError
    traceback: str


@dataclass(frozen=True)
class Exited:
    """The child's output has ended."""


Request = Start | Preload | MoveViewport | Stop
Reply = Event | Finished | Failed | Exited
