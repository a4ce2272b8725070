"""The files of case records. Each is kept in the user's own folder, and also in a results folder if there is one."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any, NamedTuple

from napari_mvh.errors import FileInUseError, MvhError, StorageError
from napari_mvh.files import digest_of, home_folder, keep_a_copy, require_known_version, taking_turns, write_json
from napari_mvh.in_use import read_when_free
from napari_mvh.paths import long_form
from napari_mvh.results.cases.old_sign_offs import old_note, old_sign_off
from napari_mvh.results.cases.particulars import IDENTIFIERS, Particulars
from napari_mvh.results.cases.record import CaseRecord, SignOff
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.store.history import History
from napari_mvh.results.store.typed_identifiers import forget, revealed, token_for, with_identifiers
from napari_mvh.results.store.window_memory import Reviewer

RECORDS_FOLDER = "case-records"
_FORMAT_VERSION = 1


class _Held(NamedTuple):
    """A history, and the record that it adds up to."""

    history: History
    record: CaseRecord

    @classmethod
    def of(cls, history: History) -> "_Held":
        sign_offs = list(map(revealed, _sign_offs_in(history)))
        return cls(history, CaseRecord.model_validate(revealed(history.values) | {"sign_offs": sign_offs}))


_NOTHING = _Held(History(), CaseRecord())


class CaseRecords:
    """The records that may belong to a folder's cases.

    A record belongs to a case that has the same slides, or the same name and some of its slides. So it follows a case
    that is renamed or gains a slide, and two labs' cases "1" stay apart. Changes wait in memory until `save`.
    """

    def __init__(self, results: Path | None = None) -> None:
        self._own = home_folder() / RECORDS_FOLDER
        self._folders = [self._own, *([] if results is None else [long_form(results / RECORDS_FOLDER)])]
        self._by_slide: dict[str, dict[Path, _Held]] = defaultdict(dict)
        self._unsaved: dict[Path, _Held] = {}
        self.problems: list[str] = []
        for folder in self._folders:
            # The copy of a damaged file has a longer name.
            for path in folder.glob("?" * 32 + ".json"):
                try:
                    self._hold(path, _read(path))
                except MvhError as error:
                    self.problems.append(str(error))

    def with_record(self, case: Case) -> Case:
        """Return the case with its record. What the results folder lacks of that is added by the next `save`."""
        stored = self._stored_for(case)
        shown = _merged([stored, _from_release_0_2(case, stored.history)])
        if shown is not stored and shown.record.sign_offs and all(each.slides for each in shown.record.sign_offs):
            self._keep(shown, self._folders)
        elif stored.history.changes:
            self._keep(stored, self._folders[1:])
        return replace(case, record=shown.record)

    def write(self, case: Case, sign_off: SignOff | None = None, **entered: object) -> None:
        """Record a sign-off, or any of the record's fields, together with the case's slides as they are now."""
        if not any(slide.slide_key for slide in case.slides):
            raise StorageError("has no slide that can be read, so nothing can be recorded for it.", case.name)
        before, after = case.record, Particulars.model_validate(entered)
        values = after.model_dump(mode="json", include={n for n in entered if getattr(after, n) != getattr(before, n)})
        values |= {field: token_for(values[field]) for field in IDENTIFIERS if field in values}
        stored = self._stored_for(case).history
        if sign_off is not None:
            values |= {"conclusion": sign_off.conclusion, **_as_values(sign_off, stored.values | values)}
        if values:
            history = stored.adding(values | _membership(case), by=Reviewer.recall().name)
            self._keep(_Held.of(history), self._folders)
            # An identifier that was replaced is kept only if somebody has signed for it.
            signed = {each.get(field) for each in _sign_offs_in(history) for field in IDENTIFIERS}
            for token in {stored.values.get(field) for field in IDENTIFIERS if field in values} - signed:
                forget(token or "")

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def save(self) -> None:
        """Write what is waiting. A results folder that cannot be written gets its copy when it is next opened."""
        for path in sorted(self._unsaved, key=lambda path: path.parent == self._own):
            held = self._unsaved.pop(path)
            try:
                self._add_to(path, held)
            except StorageError:
                if path.parent == self._own:
                    self._unsaved.setdefault(path, held)
                    raise

    def _stored_for(self, case: Case) -> _Held:
        keys = sorted(slide.slide_key for slide in case.slides if slide.slide_key)
        found = {path: held for key in keys for path, held in self._by_slide[key].items()}.values()
        return _merged([held for held in found if held.record.name == case.name or held.record.slide_keys == keys])

    def _hold(self, path: Path, held: _Held) -> None:
        for key in held.record.slide_keys:
            self._by_slide[key][path] = held

    def _keep(self, held: _Held, folders: Sequence[Path]) -> None:
        keys = held.record.slide_keys
        for path in (folder / f"{digest_of(held.record.name, keys)}.json" for folder in folders):
            there = self._by_slide[keys[0]].get(path)
            if there is None or held.history.ids - there.history.ids:
                self._hold(path, held)
                self._unsaved[path] = held

    def _add_to(self, path: Path, held: _Held) -> None:
        if path.parent != self._own and not path.parent.parent.is_dir():
            raise StorageError("is not there. It may have been moved.", path.parent.parent)
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
        with taking_turns(path.parent):
            try:
                held = _merged([held, _read(path)]) if path.exists() else held
            except FileInUseError:
                raise
            except MvhError:
                keep_a_copy(path)
            shown = held.record.model_dump(mode="json", exclude={*IDENTIFIERS, "sign_offs"})
            content = {"format_version": _FORMAT_VERSION, **shown, "sign_offs": _sign_offs_in(held.history)}
            write_json(path, content | {"history": held.history.to_json()})


def _read(path: Path) -> _Held:
    try:
        content = json.loads(read_when_free(path))
        require_known_version(content["format_version"], _FORMAT_VERSION, path)
        return _Held.of(History.from_json(content["history"]))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise StorageError("is damaged, so a case may lack its sign-offs. Restore it from a backup.", path) from error


def _merged(copies: Sequence[_Held]) -> _Held:
    """Merge the copies of a record. Usually one of them has every change, and nothing has to be validated again."""
    fullest = max(copies, key=lambda held: len(held.history.changes), default=_NOTHING)
    if all(held.history.ids <= fullest.history.ids for held in copies):
        return fullest
    return _Held.of(reduce(or_, (held.history for held in copies)))


def _sign_offs_in(history: History) -> list[dict[str, Any]]:
    """A sign-off stays in the place of the change that added it, which a wrong clock cannot upset."""
    return list(history.group("sign_offs").values())


def _as_values(sign_off: SignOff, record: dict[str, Any]) -> dict[str, Any]:
    """`record` has the stored values, whose tokens take the place of the sign-off's identifiers."""
    stored = with_identifiers(sign_off.model_dump(mode="json"), {field: record.get(field, "") for field in IDENTIFIERS})
    return {f"sign_offs/{sign_off.at.isoformat()} {sign_off.by}": stored}


def _membership(case: Case) -> dict[str, Any]:
    return {"name": case.name, "slides": [slide.state.model_dump(mode="json") for slide in case.slides]}


def _from_release_0_2(case: Case, history: History) -> _Held:
    """Return the note that the case's reviews hold as a history of its own, unless `history` has it already."""
    note = old_note(case)
    if note is None or any(change.by is None and change.at == note.written_at for change in history.changes):
        return _NOTHING
    values = {"conclusion": note.conclusion, "comment": note.comment, **_membership(case)}
    if (sign_off := old_sign_off(case, note)) is not None:
        values |= _as_values(sign_off, values)
    return _Held.of(History().adding(values, by=None, at=note.written_at))
