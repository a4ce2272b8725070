"""The files of case records. Each is kept in the user's own folder, and also in a results folder if there is one."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_mvh.errors import MvhError, StorageError
from napari_mvh.files import digest_of, home_folder, keep_a_copy, require_known_version, taking_turns, write_json
from napari_mvh.results.cases.old_sign_offs import old_note, old_sign_off
from napari_mvh.results.cases.record import CaseRecord, SignOff
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.store.history import History
from napari_mvh.results.store.window_memory import Reviewer

RECORDS_FOLDER = "case-records"
_FORMAT_VERSION = 1


class CaseRecords:
    """The records that may belong to a folder's cases.

    A record belongs to a case that has the same slides, or the same name and some of its slides. So it follows a case
    that is renamed or gains a slide, and two labs' cases "1" stay apart. Changes wait in memory until `save`.
    """

    def __init__(self, results: Path | None = None) -> None:
        self._own = home_folder() / RECORDS_FOLDER
        self._results = results
        self._by_slide: dict[str, dict[Path, tuple[CaseRecord, History]]] = defaultdict(dict)
        self._unsaved: dict[Path, History] = {}
        self.problems: list[str] = []
        for folder in filter(None, [self._own, results and results / RECORDS_FOLDER]):
            # The copy of a damaged file has a longer name.
            for path in folder.glob("?" * 32 + ".json"):
                try:
                    self._hold(path, _read(path))
                except MvhError as error:
                    self.problems.append(str(error))

    def with_record(self, case: Case) -> Case:
        """Return the case with its record. What the results folder lacks of that is added by the next `save`."""
        history = self._history_of(case)
        old = _from_release_0_2(case, history)
        record = _record(history | old)
        if old.changes and record.sign_offs and all(sign_off.slides for sign_off in record.sign_offs):
            self._keep(history := history | old, self._own)
        if history.changes and self._results is not None:
            self._keep(history, self._results / RECORDS_FOLDER)
        return replace(case, record=record)

    def write(self, case: Case, sign_off: SignOff | None = None, **texts: str) -> None:
        """Record a conclusion, a comment or a sign-off, together with the case's slides as they are now."""
        if not any(slide.slide_key for slide in case.slides):
            raise StorageError("has no slide that can be read, so nothing can be recorded for it.", case.name)
        values = {name: text for name, text in texts.items() if text != getattr(case.record, name)}
        values |= {} if sign_off is None else {"conclusion": sign_off.conclusion, **_as_values(sign_off)}
        if values:
            history = self._history_of(case).adding(values | _membership(case), by=Reviewer.recall().name)
            for folder in filter(None, [self._own, self._results and self._results / RECORDS_FOLDER]):
                self._keep(history, folder)

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def save(self) -> None:
        """Write what is waiting. A results folder that cannot be written gets its copy when it is next opened."""
        for path in sorted(self._unsaved, key=lambda path: path.parent == self._own):
            history = self._unsaved.pop(path)
            try:
                self._add_to(path, history)
            except StorageError:
                if path.parent == self._own:
                    self._unsaved.setdefault(path, history)
                    raise

    def _history_of(self, case: Case) -> History:
        keys = sorted(slide.slide_key for slide in case.slides if slide.slide_key)
        history = History()
        for record, stored in {p: found for key in keys for p, found in self._by_slide[key].items()}.values():
            if record.name == case.name or record.slide_keys == keys:
                history |= stored
        return history

    def _hold(self, path: Path, history: History) -> None:
        record = _record(history)
        for key in record.slide_keys:
            self._by_slide[key][path] = (record, history)

    def _keep(self, history: History, folder: Path) -> None:
        record = _record(history)
        path = folder / f"{digest_of(record.name, record.slide_keys)}.json"
        held = self._by_slide[record.slide_keys[0]].get(path)
        if held is None or history.ids - held[1].ids:
            self._hold(path, history)
            self._unsaved[path] = history

    def _add_to(self, path: Path, history: History) -> None:
        if path.parent != self._own and not path.parent.parent.is_dir():
            raise StorageError("is not there. It may have been moved.", path.parent.parent)
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
        with taking_turns(path.parent):
            try:
                history |= _read(path) if path.exists() else History()
            except MvhError:
                keep_a_copy(path)
            content = {"format_version": _FORMAT_VERSION, **_record(history).model_dump(mode="json")}
            write_json(path, content | {"history": history.to_json()})


def _read(path: Path) -> History:
    try:
        content = json.loads(path.read_bytes())
        require_known_version(content["format_version"], _FORMAT_VERSION, path)
        history = History.from_json(content["history"])
        _record(history)
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise StorageError("is damaged, so a case may lack its sign-offs. Restore it from a backup.", path) from error
    return history


def _record(history: History) -> CaseRecord:
    # A sign-off stays in the place of the change that added it, which a wrong clock cannot upset.
    return CaseRecord.model_validate(history.values | {"sign_offs": list(history.group("sign_offs").values())})


def _as_values(sign_off: SignOff) -> dict[str, Any]:
    return {f"sign_offs/{sign_off.at.isoformat()} {sign_off.by}": sign_off.model_dump(mode="json")}


def _membership(case: Case) -> dict[str, Any]:
    return {"name": case.name, "slides": [slide.state.model_dump(mode="json") for slide in case.slides]}


def _from_release_0_2(case: Case, history: History) -> History:
    """Return the note that the case's reviews hold as a history of its own, unless `history` has it already."""
    note = old_note(case)
    if note is None or any(change.by is None and change.at == note.written_at for change in history.changes):
        return History()
    values = {"conclusion": note.conclusion, "comment": note.comment, **_membership(case)}
    if (sign_off := old_sign_off(case, note)) is not None:
        values |= _as_values(sign_off)
    return History().adding(values, by=None, at=note.written_at)
