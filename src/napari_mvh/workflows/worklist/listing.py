"""Listing a folder quickly. Rows are cached, and reused until their files change."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter

from napari_mvh.cache import keep_within_limit, mark_used
from napari_mvh.errors import MvhError
from napari_mvh.files import cache_folder, digest_of, find_whole, replacing
from napari_mvh.paths import within_reach
from napari_mvh.progress import Progress, Steps
from napari_mvh.results.store.case_records import CaseRecords
from napari_mvh.results.store.snapshot import SNAPSHOT_FILE
from napari_mvh.results.store.summary import SUMMARY_FILE
from napari_mvh.slides.files.discovery import unlisted_beside
from napari_mvh.workflows.inputs.gathering import gather
from napari_mvh.workflows.worklist.entry import Entry, status_of_files


@dataclass(frozen=True)
class Listing:
    folder: Path
    entries: list[Entry]
    records: CaseRecords
    unlisted: list[Path]
    """The files beside the slides that may be slides too, such as one that is still being copied."""
    note: str = ""
    """A message about the files that were skipped or could not be read."""


def is_results_folder(folder: Path) -> bool:
    return (folder / SNAPSHOT_FILE).is_file()


def list_folder(folder: Path) -> Steps[Listing]:
    """List the results in a folder that `analyse` wrote, or else the slides in the folder."""
    stage = "Looking for slides"
    yield Progress(stage)
    folder = within_reach(folder.absolute())
    notes: list[str] = []
    snapshots = find_whole(folder, SNAPSHOT_FILE) if (folder / SUMMARY_FILE).is_file() else []
    found = [Entry(path.parent.relative_to(folder).as_posix(), path, path.parent) for path in snapshots]
    found = found or [Entry(name, slide) for name, slide in gather([folder], notes=notes).items()]
    known = {(entry.name, entry.results or entry.slide): entry for entry in _remembered(folder)}
    entries = []
    for done, entry in enumerate(found):
        yield Progress(stage, done, len(found))
        old = known.get((entry.name, entry.results or entry.slide))
        entries.append(old if old is not None and old.file_status == status_of_files(old, old.key) else entry)
    records = CaseRecords(folder if snapshots else None)
    unlisted = [] if snapshots else unlisted_beside(entry.slide for entry in entries)
    return Listing(folder, entries, records, unlisted, " ".join([*notes, *records.problems]))


def remember(folder: Path, entries: Iterable[Entry]) -> None:
    with suppress(MvhError, ValueError), replacing(_cache_file(folder)) as temporary:
        size = temporary.write_bytes(
            TypeAdapter(list[Entry]).dump_json([entry for entry in entries if entry.file_status])
        )
        keep_within_limit(size)


def _remembered(folder: Path) -> list[Entry]:
    with suppress(OSError, ValueError, MvhError):
        mark_used(_cache_file(folder))
        return TypeAdapter(list[Entry]).validate_json(_cache_file(folder).read_bytes())
    return []


def _cache_file(folder: Path) -> Path:
    return cache_folder() / "worklists" / f"{digest_of(version('napari-mvh'), str(folder))}.json"
