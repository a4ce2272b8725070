"""Letting a result follow its slide to a new name. Otherwise one slide would count in two cases."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from napari_mvh.errors import MvhError
from napari_mvh.files import find_whole, remove
from napari_mvh.in_use import require_free
from napari_mvh.results.reports.slide_report import REPORT_FILE
from napari_mvh.results.store.result_files import read_origin
from napari_mvh.results.store.snapshot import SNAPSHOT_FILE, slide_of
from napari_mvh.results.store.summary import SUMMARY_FILE
from napari_mvh.slides.files.keys import slide_key_of


def earlier_results(sources: Mapping[str, Path], out: Path) -> list[str]:
    """Return the names of the results in `out` that earlier runs made of other slides than these."""
    names = (snapshot.parent.relative_to(out) for snapshot in find_whole(out, SNAPSHOT_FILE))
    return [
        name.as_posix()
        for name in names
        if name.parts
        and name.as_posix() not in sources
        # A subfolder with a summary of its own is another batch's.
        and not any((out / parent / SUMMARY_FILE).exists() for parent in name.parents[:-1])
    ]


def follow_renamed_slides(sources: Mapping[str, Path], out: Path, earlier: Sequence[str]) -> dict[str, str]:
    """Rename the `earlier` results whose slides are among `sources` under another name. Return the new by the old."""
    new = [name for name in sources if not (out / name).exists()]
    origins = {name: read_origin(out / name) for name in earlier} if new else {}
    by_key = {origin.slide_key: name for name, origin in origins.items() if origin is not None}
    due = {}
    for name in new if by_key else ():
        with suppress(MvhError, OSError):
            old = by_key.get(slide_key_of(sources[name]))
            if old is not None and not slide_of(out / old / SNAPSHOT_FILE)[0].exists():
                due[name] = old
    for old in due.values():  # If a file in any of the folders is open, the run ends before anything has moved.
        with suppress(OSError):
            for file in (out / old).iterdir():
                require_free(file)
    renamed = {}
    for name, old in due.items():
        with suppress(OSError):
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / old).rename(out / name)
            remove(out / name / REPORT_FILE)  # This has the result saved again, with the slide's new path.
            renamed[old] = name
    return renamed
