"""The files that a training leaves in its output folder, which holds one run at a time."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from napari_mvh.files import file_name
from napari_mvh.models.patient_record import record_file
from napari_mvh.results.reports.charts import chart_files
from napari_mvh.results.reports.evaluation_report import (
    METRICS_FILE,
    MODEL_FILE,
    PATIENTS_FILE,
    PREDICTIONS_FILE,
    REPORT_FILE,
)
from napari_mvh.workflows.study.inputs.study_file import STUDY_FILE

EXTERNAL = "external"
"""The name of the external test's folder, and its key in metrics.json."""


def model_files(out: Path, metrics: Mapping[str, Any]) -> list[Path]:
    """List the models that a run wrote. With several targets, each model is in a folder of its own."""
    return [out / own["folder"] / MODEL_FILE for own in metrics.get("targets", {}).values()] or [out / MODEL_FILE]


@contextmanager
def replacing_run(out: Path) -> Iterator[None]:
    """Once the block has written a run into `out`, remove the earlier run's files that it did not replace."""
    earlier = _files_of_run(out)
    yield
    for file in earlier - _files_of_run(out):
        with suppress(OSError):
            file.unlink(missing_ok=True)
            for folder in file.relative_to(out).parents[:-1]:
                (out / folder).rmdir()  # This fails, as it should, if anything is left in the folder.


def _files_of_run(out: Path) -> set[Path]:
    """List the files that belong to the metrics.json in `out`. Any other file there may be the user's."""
    try:
        metrics = json.loads((out / METRICS_FILE).read_bytes())
    except (OSError, ValueError):
        return set()
    if not isinstance(metrics, dict) or "format_version" not in metrics:
        return set()
    files = {out / METRICS_FILE, out / REPORT_FILE}
    if "targets" in metrics:
        for own in metrics["targets"].values():
            folder = out / file_name(own["folder"], "target")
            files |= {folder / STUDY_FILE, *_files_of_run(folder)}
        return files
    files.add(out / PREDICTIONS_FILE)
    if "by_patient" in metrics:
        files |= {out / PATIENTS_FILE, *chart_files(out)}
    if "training" in metrics or "tiles" in metrics:  # These are a slide model and a tissue map, and no evaluation.
        files |= {out / MODEL_FILE, record_file(out / MODEL_FILE)}
    return files | (_files_of_run(out / EXTERNAL) if EXTERNAL in metrics else set())
