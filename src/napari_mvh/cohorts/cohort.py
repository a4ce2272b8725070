"""Label rows joined to the files that they name."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from napari_mvh.cohorts.labels import LabelRow, Labels
from napari_mvh.cohorts.names import NameIndex, first_few, name_key
from napari_mvh.errors import CohortError


@dataclass(frozen=True)
class Member:
    name: str
    """The file's path within its folder, without the suffix."""
    path: Path
    row: LabelRow

    @property
    def patient(self) -> str:
        return self.row.patient.casefold() or name_key(self.name)


@dataclass(frozen=True)
class Cohort:
    members: list[Member]
    left_out: dict[str, list[str]]
    """Rows and files by the reason why they are not members."""

    def without(self, unwanted: list[Member], reason: str) -> "Cohort":
        listed = {reason: [str(member.row) for member in unwanted]} if unwanted else {}
        gone = set(unwanted)
        return Cohort([member for member in self.members if member not in gone], self.left_out | listed)

    def notes(self) -> list[str]:
        return [f"{reason} ({len(items)}): {first_few(items)}." for reason, items in self.left_out.items()]


def match_cohort(labels: Labels, files: Mapping[str, Path]) -> Cohort:
    """Join each row of the labels to its file, and list what is left over on both sides.

    `files` is keyed by name. Members come in that order, so the order of the table's rows does not matter.
    """
    index = NameIndex({name: name for name in files})
    rows_of: dict[str, list[LabelRow]] = {}
    unmatched = []
    for row in labels.rows:
        found = index.find(row.slide)
        if len(found) > 1:
            raise CohortError(
                f"{row} could mean {first_few(found)}. Add the folder or suffix to the name.", labels.path
            )
        if found:
            rows_of.setdefault(found[0], []).append(row)
        else:
            unmatched.append(row)
    conflicts = [rows for rows in rows_of.values() if _disagree(rows)]
    if conflicts:
        listed = first_few(" and ".join(map(str, rows)) for rows in conflicts)
        raise CohortError(f"gives one slide different labels, patients or splits in {listed}. Keep one.", labels.path)
    if not rows_of:
        cause = f"names none of the files. It has {first_few((row.slide for row in labels.rows), 3) or 'no rows'}"
        raise CohortError(f"{cause}; the files are {first_few(files, 3)}.", labels.path)
    left_out = {
        "Rows with no file": [str(row) for row in unmatched],
        "Rows with no label": [str(rows[0]) for rows in rows_of.values() if not rows[0].label],
        "Files with no row": [name for name in files if name not in rows_of],
    }
    members = [
        Member(name, files[name], rows_of[name][0]) for name in files if name in rows_of and rows_of[name][0].label
    ]
    return Cohort(members, {reason: items for reason, items in left_out.items() if items})


def _disagree(rows: list[LabelRow]) -> bool:
    return len({(row.label, row.patient.casefold(), row.part) for row in rows}) > 1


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
