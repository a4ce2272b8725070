"""The opinions that were sent and received. They lie beside the case records, so that receiving one amends nothing."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from napari_mvh.errors import StorageError
from napari_mvh.files import copy_file, home_folder, write_text
from napari_mvh.results.opinions.opinion import Opinion
from napari_mvh.results.store.case_records import RECORDS_FOLDER
from napari_mvh.results.store.opinion_file import CASE_SUFFIX, read_opinion

_FOLDER = Path(RECORDS_FOLDER, "opinions")
_SENT, _RECEIVED, _KEPT = "sent-", "received-", "kept-"


class OpinionStore:
    """Holds each case file under its id, and a folder of empty files for each slide, whose names say what happened.

    Nothing is ever replaced, and an opinion follows its slides into any case. Received opinions are kept in the user's
    own folder, and also in a results folder if there is one.
    """

    def __init__(self, results: Path | None = None) -> None:
        self._own = home_folder() / _FOLDER
        self._folders = [self._own, *([results / _FOLDER] if results else [])]

    def add_sent(self, file: Path, opinion_id: str, slide_keys: Iterable[str]) -> None:
        _add(self._own, _SENT + opinion_id, slide_keys, file)

    def add_received(self, file: Path, opinion_id: str, slide_keys: Iterable[str]) -> None:
        self._add_everywhere(_RECEIVED + opinion_id, list(slide_keys), file)

    def keep_mine(self, opinion_id: str, disagreement: str, slide_keys: Iterable[str]) -> None:
        self._add_everywhere(f"{_KEPT}{opinion_id}-{disagreement}", list(slide_keys))

    def was_sent(self, opinion_id: str) -> bool:
        return (self._own / f"{_SENT}{opinion_id}{CASE_SUFFIX}").exists()

    def sent(self, slide_keys: Iterable[str]) -> list[str]:
        """Return the ids of the opinions on any of these slides that this user sent, the newest first."""
        return list(filter(self.was_sent, self._marks(_SENT, slide_keys)))

    def received(self, slide_keys: Iterable[str]) -> list[str]:
        """Return the ids of other people's opinions on any of these slides, the last to arrive first."""
        return [each for each in self._marks(_RECEIVED, slide_keys) if self._files(each) and not self.was_sent(each)]

    def kept(self, opinion_id: str, slide_keys: Iterable[str]) -> set[str]:
        """Return the keys of the disagreements with an opinion in which the reviewer keeps their own answer."""
        return set(self._marks(f"{_KEPT}{opinion_id}-", slide_keys))

    def read(self, opinion_id: str) -> Opinion:
        return read_opinion(self._files(opinion_id)[0])

    def _files(self, opinion_id: str) -> list[Path]:
        """There are none if the user has deleted them, which is how to withdraw an opinion."""
        files = (folder / f"{kind}{opinion_id}{CASE_SUFFIX}" for folder in self._folders for kind in (_RECEIVED, _SENT))
        return list(filter(Path.exists, files))

    def _marks(self, prefix: str, slide_keys: Iterable[str]) -> list[str]:
        marks = []
        for key in filter(None, slide_keys):
            for folder in self._folders:
                with suppress(OSError):
                    marks += [(mark.stat().st_mtime_ns, mark.name) for mark in (folder / key).glob(f"{prefix}*")]
        return list(dict.fromkeys(name.removeprefix(prefix) for _, name in sorted(marks)))[::-1]

    def _add_everywhere(self, mark: str, slide_keys: list[str], file: Path | None = None) -> None:
        _add(self._own, mark, slide_keys, file)
        for folder in self._folders[1:]:
            with suppress(StorageError):  # A results folder may be read-only.
                _add(folder, mark, slide_keys, file)


def _add(folder: Path, mark: str, slide_keys: Iterable[str], file: Path | None) -> None:
    if file is not None:  # It is copied even if it is there, so that opening it again mends a damaged copy.
        copy_file(file, folder / f"{mark}{CASE_SUFFIX}")
    for key in slide_keys:
        if not (folder / key / mark).exists():
            write_text(folder / key / mark, "")
