"""Flags made from settings classes, so that a default and its help are written once."""

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from napari_mvh.errors import SettingsError
from napari_mvh.settings import Settings, take_settings
from napari_mvh.training.settings import PRESETS

Out = Annotated[Path, typer.Option(help="The folder to write into.")]
LabelTable = Annotated[Path, typer.Option(help="A CSV, TSV or xlsx table of slides and their labels.")]
Features = Annotated[Path, typer.Argument(help="A folder of feature files.")]
Seed = Annotated[int, typer.Option(help="Seeds the folds and the training.")]
Presets = Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(PRESETS)}.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A setting from 'list methods'.")
]


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter that is annotated with a settings class by one flag for each of that class's fields.

    A parameter of the command's own takes the place of a field with its name, which then keeps its default.
    """
    parameters = list(inspect.signature(command).parameters.values())
    groups = {
        p.name: p.annotation for p in parameters if inspect.isclass(p.annotation) and issubclass(p.annotation, Settings)
    }
    own = [p.replace(kind=p.KEYWORD_ONLY) for p in parameters if p.name not in groups]
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=field.default,
            annotation=Annotated[_flag_type(field.annotation), typer.Option(help=field.description)],
        )
        for kind in groups.values()
        for name, field in kind.model_fields.items()
        if name not in {parameter.name for parameter in own}
    ]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        given = {parameter.name: values.pop(parameter.name) for parameter in own}
        settings = {name: take_settings(kind, values) for name, kind in groups.items()}
        command(**given, **settings)

    run.__signature__ = inspect.Signature(own + flags)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + flags}
    return run


def _flag_type(annotation: Any) -> Any:
    """The type of a field's flag. Choices are taken as text; the settings class checks them."""
    parts = (annotation, *typing.get_args(annotation))
    return str | None if any(typing.get_origin(part) is Literal for part in parts) else annotation


def parse_assignments(assignments: Sequence[str]) -> dict[str, str]:
    values = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise SettingsError(f"--set takes NAME=VALUE, not '{assignment}'. 'list methods' shows the names.")
        values[name.strip().replace("-", "_")] = value.strip()
    return values
