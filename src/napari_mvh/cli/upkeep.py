"""The commands that look after the installation."""

import platform
from importlib.metadata import version
from typing import Annotated

import typer

from napari_mvh.cache import LIMIT_VARIABLE, cache_limit, cache_sizes, trim_cache
from napari_mvh.cli.printing import tell
from napari_mvh.errors import StorageError
from napari_mvh.files import cache_folder
from napari_mvh.workflows.desktop_menu import add_to_menu, menu_entry, remove_from_menu


def cache(clear: Annotated[bool, typer.Option("--clear", help="Empty it. No result is lost.")] = False) -> None:
    """Show the cache of tile features, exported encoders and samples."""
    if clear:
        trim_cache(0)
    sizes = cache_sizes()
    typer.echo(f"folder\t{cache_folder()}")
    for kind, size in {**sizes, "total": sum(sizes.values())}.items():
        typer.echo(f"{kind}\t{size / 1e6:,.1f} MB")
    typer.echo(f"limit\t{cache_limit() / 1e9:g} GB\t{LIMIT_VARIABLE} changes it")
    if clear and any(sizes.values()):
        raise StorageError("could not be emptied. It is read-only, or in use.", cache_folder())


def menu(remove: Annotated[bool, typer.Option("--remove", help="Take it out again.")] = False) -> None:
    """Add napari-mvh to your Start menu, your desktop's menu or your Applications folder."""
    if not remove:
        tell(f"Added {add_to_menu()}.")
    elif remove_from_menu():
        tell(f"Removed {menu_entry()}.")
    else:
        tell("napari-mvh is not in the menu.")


def doctor() -> None:
    """Check the device, the runtimes, the slide readers, Qt and the cache, and say how to fix each problem."""
    from napari_mvh.cli.doctor import CHECKS, examine

    typer.echo(f"napari-mvh\tok\t{version('napari-mvh')}, Python {platform.python_version()}, {platform.system()}")
    healthy = True
    for name in CHECKS:
        text, fix = examine(name)
        typer.echo(f"{name}\tproblem\t{text}\tFix: {fix}" if fix else f"{name}\tok\t{text}")
        healthy &= not fix or name == "qt"  # Batches and training need no window.
    if not healthy:
        raise typer.Exit(1)
