"""Matches the rows of a label table to the files that they name."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from napari_mvh.cohorts.labels import LabelRow, Labels
from napari_mvh.cohorts.names import Match, Name, NameIndex, base_name, first_few, is_surely_a_path, name_key
from napari_mvh.cohorts.seen import KnownAs
from napari_mvh.cohorts.spelling import identifier_key
from napari_mvh.errors import CohortError

ROWS_WITH_NO_FILE = "Rows with no file"


@dataclass(frozen=True)
class Member:
    name: str
    """The file's path within its folder, without the suffix."""
    path: Path
    row: LabelRow

    @cached_property
    def patient(self) -> str:
        """A key that is the same for all of a patient's slides, however the table spells the patient."""
        return identifier_key(self.row.patient) if self.row.patient else name_key(self.name)

    def known_as(self, contents: Sequence[str] = ()) -> KnownAs:
        return KnownAs(self.name, self.row.patient, contents)


@dataclass(frozen=True)
class Cohort:
    members: list[Member]
    left_out: dict[str, list[str]]
    """The rows and files that were left out, keyed by the reason."""
    doubts: tuple[str, ...] = ()

    def without(self, unwanted: list[Member], reason: str) -> "Cohort":
        listed = {reason: [str(member.row) for member in unwanted]} if unwanted else {}
        gone = set(unwanted)
        kept = [member for member in self.members if member not in gone]
        return replace(self, members=kept, left_out=self.left_out | listed)

    def notes(self) -> list[str]:
        listed = [f"{reason} ({len(items)}): {first_few(items)}." for reason, items in self.left_out.items()]
        return [*self.doubts, *listed]


def match_cohort(labels: Labels, files: Mapping[str, Path], slides: Mapping[str, Path] | None = None) -> Cohort:
    """Match each row of the labels to its file, and list the rows and files that are left over.

    `files` is keyed by name. Members keep its order, so the order of the table's rows does not matter. `slides` gives
    the slides that the files were made from, whose folders can distinguish two files with the same name.
    """
    matches = _match_rows(labels, NameIndex({**files, **(slides or {})}), files)
    rows_of: dict[str, list[LabelRow]] = {}
    for row, match in matches.items():
        rows_of.setdefault(match.files[0], []).append(row)
    if not rows_of:
        cause = f"names none of the files. It has {first_few((row.slide for row in labels.rows), 3) or 'no rows'}"
        raise CohortError(f"{cause}; the files are {first_few(files, 3)}.", labels.path)
    require_unambiguous([row for row in matches if row.label or row.is_label_in_doubt], labels.path)
    if conflicts := [rows for rows in rows_of.values() if _disagree(rows)]:
        listed = first_few(" and ".join(map(str, rows[:4])) for rows in conflicts)
        raise CohortError(f"gives one slide different labels, patients or splits in {listed}. Keep one.", labels.path)
    left_out = {
        ROWS_WITH_NO_FILE: [str(row) for row in labels.rows if row not in matches],
        "Rows with no label": [str(rows[0]) for rows in rows_of.values() if not rows[0].label],
        "Files with no row": [name for name in files if name not in rows_of],
    }
    members = [
        Member(name, files[name], rows_of[name][0]) for name in files if name in rows_of and rows_of[name][0].label
    ]
    cut = [
        f"{row.slide} to {m.files[0]}" for row, m in matches.items() if not (m.is_whole or is_surely_a_path(row.slide))
    ]
    doubts = [f"The part before a slash was read as a folder, in order to match {first_few(cut, 3)}."] if cut else []
    return Cohort(members, {reason: items for reason, items in left_out.items() if items}, tuple(doubts))


def require_unambiguous(rows: Sequence[LabelRow], table: Path) -> None:
    if doubts := [row.doubt for row in rows if row.doubt]:
        raise CohortError(doubts[0] + f" {len(doubts) - 1} more rows are in doubt." * (len(doubts) > 1), table)


def _match_rows(labels: Labels, index: NameIndex, files: Mapping[str, Path]) -> dict[LabelRow, Match]:
    """Return the rows that match a file, and refuse a row that could mean several files."""
    found = index.assign(Name(row.slide) for row in labels.rows)
    names = {row.slide for row in labels.rows}
    namesakes = Counter(map(base_name, set(map(name_key, names))))
    all_have_folders = all("/" in name_key(name) for name in names)
    matches = {}
    for row in labels.rows:
        if (match := found.get(Name(row.slide))) is None:
            continue
        if len(match.files) > 1:
            match = _narrowed(row, match, index, is_listed_by_file=row.slide in files and names >= set(match.files))
        if len(match.files) > 1:
            raise CohortError(
                f"{row} could mean {first_few(match.files)}. Add the folder or suffix to the name.", labels.path
            )
        if not match.is_whole and match.shared_parts == 1 and namesakes[base_name(row.slide)] > 1:
            rivals = (other for other in labels.rows if base_name(other.slide) == base_name(row.slide))
            cause = f"has {first_few(rivals, 4)}, and any of them could be the file {match.files[0]}."
            raise CohortError(f"{cause} Keep one row, or put the file into a folder as the table has it.", labels.path)
        if match.is_whole or all_have_folders or is_surely_a_path(row.slide):
            matches[row] = match
    return matches


def _narrowed(row: LabelRow, match: Match, index: NameIndex, *, is_listed_by_file: bool) -> Match:
    """Resolve an ambiguous match, if the table names each file exactly or the folder is named for the patient."""
    if is_listed_by_file:
        return match._replace(files=(row.slide,))
    in_folder = index.find(Name(f"{row.patient}/{row.slide}")) if row.patient else None
    return in_folder if in_folder and in_folder.is_whole else match


def _disagree(rows: list[LabelRow]) -> bool:
    return len({(row.label, identifier_key(row.patient), row.part, row.fold) for row in rows}) > 1


def classes_of(members: list[Member], table: Path) -> list[str]:
    classes = sorted({member.row.label for member in members}, key=str.casefold)
    if len(classes) < 2:
        found = (
            f"only the class '{classes[0]}', in {first_few(m.row for m in members)}" if classes else "no labelled slide"
        )
        raise CohortError(f"has {found}. Training needs at least two classes.", table)
    for name in classes:
        rows = [member for member in members if member.row.label == name]
        if len({member.patient for member in rows}) < 3:
            cause = f"has fewer than three patients labelled '{name}': {first_few(member.row for member in rows)}."
            raise CohortError(f"{cause} Correct the spelling, add patients or remove the rows.", table)
    return classes
