"""Handles the flag --verbose, which every command takes, and logs tracebacks."""

from collections import Counter
from contextvars import ContextVar
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from napari_mvh.errors import SettingsError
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
    """Accepts --verbose before or after a command's name, and warns of a flag that is given twice."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for command in self.commands.values():
            command.params.extend(option for option in self.params if option.name == "verbose")

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        given = Counter(argument.partition("=")[0] for argument in rest)
        single = [option for option in (command.params if command else []) if not option.multiple]
        for flag in (flag for option in single for flag in option.opts if flag.startswith("--") and given[flag] > 1):
            if flag == "--target":
                raise SettingsError(f"'{name}' takes one --target. Run it for each, or give them all to 'compare'.")
            typer.echo(f"Warning: {flag} is given more than once, and only the last counts.", err=True)
        return name, command, rest


def keep_traceback(text: str) -> None:
    entry = log_failure(text)
    if is_verbose.get():
        typer.echo(entry, err=True)
