"""Keeps the hashes of training patients in private files, since a model or an adapter that held them could leak."""

import json
from contextlib import suppress
from pathlib import Path

from napari_mvh.cohorts.seen import SeenPatients
from napari_mvh.errors import SettingsError, StorageError
from napari_mvh.files import digest_of, home_folder, write_json

FORMAT_VERSION = 1
_NOTICE = "Do not share this file. The identifiers of the training patients can be guessed from it."


def write_private(path: Path, digest: str, seen: SeenPatients) -> None:
    """Write the record of the model or adapter that has this checksum, unless there is nothing to record."""
    if seen.identifiers:
        content = {"notice": _NOTICE, "model": digest, "salt": seen.salt, "hashes": list(seen.identifiers)}
        write_json(path, {"format_version": FORMAT_VERSION} | content)


def with_private(seen: SeenPatients, path: Path, digest: str) -> SeenPatients:
    """Add the record in a file, if it is the record of the model or adapter that has this checksum."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError, SettingsError):
        record = json.loads(path.read_bytes())
        if record["model"] == digest:
            return SeenPatients(contents=seen.contents, salt=record["salt"], identifiers=record["hashes"])
    return seen


def remember_patients(seen: SeenPatients, digest: str) -> None:
    """Keep a record in the user's own folder, where it is found again for any copy of the model or adapter."""
    if seen.identifiers and with_private(SeenPatients(), _own_file(digest), digest).identifiers != seen.identifiers:
        with suppress(StorageError):
            write_private(_own_file(digest), digest, seen)


def recall_patients(seen: SeenPatients, digest: str) -> SeenPatients:
    """Add the record from the user's own folder, unless `seen` has its patients already."""
    return seen if seen.identifiers else with_private(seen, _own_file(digest), digest)


def _own_file(digest: str) -> Path:
    return home_folder() / "private-patients" / f"{digest_of(digest)}.json"
