"""The `adapt` command."""

from pathlib import Path
from typing import Annotated

import typer

from napari_mvh.cli.options import with_flags
from napari_mvh.cli.printing import run, tell
from napari_mvh.cohorts.labels import TableSettings
from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.results.settings import EmbeddingSettings
from napari_mvh.training.adaptation.settings import AdaptationSettings
from napari_mvh.workflows.adapt.adaptation_inputs import Adaptation


@with_flags
def adapt(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Slides, or folders of slides or of tiles.")],
    out: Annotated[Path, typer.Option(help="The file to write, such as my-lab.adapter.")],
    encoder_settings: EncoderSettings,
    settings: AdaptationSettings,
    columns: TableSettings,
    embedding: EmbeddingSettings,
    labels: Annotated[Path | None, typer.Option(help="With --split: a table, of which only train is sampled.")] = None,
) -> None:
    """Adapt an encoder to your own slides, without diagnoses. An interrupted run resumes."""
    from napari_mvh.workflows.adapt import adapting

    losses = run(adapting.adapt(Adaptation(inputs, out, encoder_settings, settings, embedding, labels, columns)))
    tenth = max(1, len(losses) // 10)
    typer.echo(f"first_loss\t{sum(losses[:tenth]) / tenth:.4f}\nlast_loss\t{sum(losses[-tenth:]) / tenth:.4f}")
    tell(f"Wrote {out}. Give it to 'embed' as --encoder. A lower loss does not prove better features: compare them.")
