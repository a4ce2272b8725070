"""The jobs that the Train and Adapt panels send to a child process. Only running them loads torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.progress import Progress, Steps
from napari_mvh.results.settings import EmbeddingSettings
from napari_mvh.training.settings import Study, StudySettings, plan_study
from napari_mvh.workflows.adapt.adaptation_inputs import Adaptation


@dataclass(frozen=True)
class TrainingOrder:
    """What a user has filled in. The method is only named, since its settings come with torch."""

    slides: Path
    table: Path | None
    out: Path
    design: StudySettings
    method: str
    values: Mapping[str, Any]
    lymph_nodes: bool = False
    targets: Sequence[str] = ()


@dataclass(frozen=True)
class Trained:
    report: Path
    models: Sequence[Path]


def train_from_slides(order: TrainingOrder, encoder: EncoderSettings, embedding: EmbeddingSettings) -> Steps[Trained]:
    yield Progress("Reading the table")
    from napari_mvh.workflows.study.train import train_on_slides

    study = plan_study(
        order.table, order.out, order.design, order.method, (), order.values, lymph_nodes=order.lymph_nodes
    )
    if isinstance(study, Study):
        study = replace(study, targets=order.targets)
    metrics = yield from train_on_slides(order.slides, study, encoder, embedding)
    return Trained(study.report_file, study.model_files(metrics))


def adapt_encoder(request: Adaptation) -> Steps[list[float]]:
    yield Progress("Loading the encoder")
    from napari_mvh.workflows.adapt.adapting import adapt

    return (yield from adapt(request))
