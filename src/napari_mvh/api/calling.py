"""Runs a workflow for a Python caller, who gets its notices through `logging`."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias, TypeVar

from napari_mvh.progress import Event, Notice, Steps, finish

T = TypeVar("T")
Paths: TypeAlias = Path | str | Iterable[Path | str]

log = logging.getLogger("napari_mvh")


def as_paths(given: Paths) -> list[Path]:
    return [Path(given)] if isinstance(given, str | Path) else [Path(path) for path in given]


def optional_path(given: Path | str | None) -> Path | None:
    return None if given is None else Path(given)


def run(steps: Steps[T]) -> T:
    def tell(event: Event) -> None:
        if isinstance(event, Notice):
            log.log(logging.WARNING if event.is_warning else logging.INFO, "%s", event.text)

    return finish(steps, tell)
