"""The `align` command."""

from pathlib import Path
from typing import Annotated

import typer

from napari_mvh.cli.options import with_flags
from napari_mvh.cli.printing import run, tell
from napari_mvh.workflows.convert import AlignmentSettings


@with_flags
def align(
    source: Annotated[Path, typer.Argument(help="The slide that the annotations were drawn on.")],
    target: Annotated[Path, typer.Argument(help="Another section of the same block, in any stain.")],
    annotations: Annotated[Path, typer.Option(help="The source's annotations, in any format that convert reads.")],
    out: Annotated[Path, typer.Option(help="The file to write: .geojson, .xml or .csv.")],
    settings: AlignmentSettings,
) -> None:
    """Carry annotations to another section of the block, which may be turned, mirrored and bent."""
    from napari_mvh.workflows.align.annotations import align_annotations

    written, read = run(align_annotations(source, target, annotations, out, settings))
    tell(f"Wrote {written} of {read} annotations to {out}.")
