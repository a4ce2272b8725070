"""What the Python functions share: collecting their keywords, and running a workflow."""

import inspect
import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from napari_mvh.progress import Event, Notice, Steps, finish

T = TypeVar("T")
Paths: TypeAlias = Path | str | Iterable[Path | str]

log = logging.getLogger("napari_mvh")


def keywords(arguments: Mapping[str, Any], besides: Collection[str]) -> dict[str, Any]:
    """A function's settings, from its `locals()` on entry. Those that are None are left to their defaults."""
    named = {name: value for name, value in arguments.items() if name not in (*besides, "settings")}
    return {name: value for name, value in named.items() if value is not None} | arguments["settings"]


def changed_keywords(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a study's settings that differ from the function's defaults, and so override a study's file."""
    parameters = inspect.signature(function).parameters
    unchanged = [name for name, parameter in parameters.items() if arguments[name] == parameter.default]
    return keywords(arguments, besides=("config", *unchanged))


def as_paths(given: Paths) -> list[Path]:
    return [Path(given)] if isinstance(given, str | Path) else [Path(path) for path in given]


def run(steps: Steps[T]) -> T:
    def tell(event: Event) -> None:
        if isinstance(event, Notice):
            log.log(logging.WARNING if event.is_warning else logging.INFO, "%s", event.text)

    return finish(steps, tell)
