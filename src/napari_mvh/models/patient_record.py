"""The record of a model's training patients, which lies beside the model file so that the model can be shared."""

from pathlib import Path

from napari_mvh.cohorts.private_records import remember_patients, with_private, write_private
from napari_mvh.cohorts.seen import SeenPatients


def record_file(model_file: Path) -> Path:
    return model_file.with_name(f"private-{model_file.stem}-patients.json")


def write_record(model_file: Path, digest: str, seen: SeenPatients) -> None:
    write_private(record_file(model_file), digest, seen)
    remember_patients(seen, digest)


def with_record(seen: SeenPatients, model_file: Path, digest: str) -> SeenPatients:
    """Add the record beside a model file. It is remembered for `evaluate`, because results never hold it."""
    seen = with_private(seen, record_file(model_file), digest)
    remember_patients(seen, digest)
    return seen
