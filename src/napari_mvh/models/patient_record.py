"""The record of a model's training patients, which lies beside the model file so that the model can be shared."""

import json
from contextlib import suppress
from pathlib import Path

from napari_mvh.cohorts.seen import SeenPatients
from napari_mvh.errors import SettingsError
from napari_mvh.files import write_json

FORMAT_VERSION = 1
_NOTICE = "Do not share this file. The identifiers of the training patients can be guessed from it."


def record_file(model_file: Path) -> Path:
    return model_file.with_name(f"private-{model_file.stem}-patients.json")


def write_record(model_file: Path, digest: str, seen: SeenPatients) -> None:
    """Write the record of the model that has this checksum, unless there is nothing to record."""
    if seen.identifiers:
        content = {"notice": _NOTICE, "model": digest, "salt": seen.salt, "hashes": list(seen.identifiers)}
        write_json(record_file(model_file), {"format_version": FORMAT_VERSION} | content)


def with_record(seen: SeenPatients, model_file: Path, digest: str) -> SeenPatients:
    """Add the record that lies beside a model file, if there is one for this model."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError, SettingsError):
        record = json.loads(record_file(model_file).read_bytes())
        if record["model"] == digest:
            seen = SeenPatients(contents=seen.contents, salt=record["salt"], identifiers=record["hashes"])
    return seen.model_copy(update={"model_file": str(model_file.absolute()) if seen.identifiers else ""})
