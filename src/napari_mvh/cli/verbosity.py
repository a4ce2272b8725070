"""The flag --verbose, which every command takes, and what becomes of a traceback."""

from contextvars import ContextVar
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from napari_mvh.failures import log_failure

is_verbose: ContextVar[bool] = ContextVar("is_verbose", default=False)


def _note(given: bool) -> None:
    if given:
        is_verbose.set(True)


def take_verbose(
    verbose: Annotated[
        bool,
        typer.Option(
            "--verbose",
            callback=_note,
            expose_value=False,
            help="Also print the traceback of each error. The log file has them anyway.",
        ),
    ] = False,
) -> None:
    pass


class Program(TyperGroup):
    """Takes --verbose after a command's name as well as before it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for command in self.commands.values():
            command.params.extend(option for option in self.params if option.name == "verbose")


def keep_traceback(text: str) -> None:
    entry = log_failure(text)
    if is_verbose.get():
        typer.echo(entry, err=True)
