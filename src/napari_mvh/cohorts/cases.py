"""Slides grouped into cases: by their folders, by a pattern in their names, or by a table."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from napari_mvh.cohorts.cohort import ROWS_WITH_NO_FILE, match_cohort
from napari_mvh.cohorts.labels import CASE_COLUMNS, PATIENT_COLUMNS, TableSettings, read_label_table, read_labels
from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.section_columns import SectionColumns
from napari_mvh.cohorts.sections import Section
from napari_mvh.cohorts.spelling import identifier_key, plain_signs
from napari_mvh.errors import CohortError, SettingsError
from napari_mvh.suffixes import SLIDE_SUFFIXES
from napari_mvh.text import tidy

BY_FOLDERS = "folders"
_PLACEHOLDER = "{case}"
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls")


@dataclass
class Grouping:
    cases: dict[str, list[str]] = field(default_factory=dict)
    """The names of each case's slides."""
    absent: dict[str, list[str]] = field(default_factory=dict)
    """By case, the slides that a table lists or a folder holds, but that were not analysed."""
    nodes: dict[str, str] = field(default_factory=dict)
    """By slide, the node that a table gives it."""
    warnings: list[str] = field(default_factory=list)
    rule: str = ""
    """The rule that gave this grouping. Release 0.2 did not store it."""
    sections: dict[str, Section] = field(default_factory=dict)
    """By slide, the block, level and stain that a table gives it."""
    given_to_cytokeratin: list[str] = field(default_factory=list)
    """The slides of runs for which the user chose the cytokeratin model. That counts as much as a name."""

    def add_each_alone(self, slides: list[str], cause: str) -> None:
        for slide in slides:
            self.cases[f"{slide} (alone)" if slide in self.cases else slide] = [slide]
        if slides:
            self.warnings.append(f"Each of these is a case of its own, since {cause}: {first_few(slides)}.")


def group(slides: Mapping[str, Path], rule: str, unlisted: Sequence[Path] = ()) -> Grouping:
    """Group slides, which are given by name with their absolute paths.

    `unlisted` are files beside them that may be slides too. Each that belongs to a case keeps it from being complete.
    """
    expression = None
    if is_table(rule):
        rule = str(Path(rule).absolute())
        grouping = _by_table(slides, Path(rule))
        # A table says itself which slides its cases have, and the others may be of any case.
        unlisted = [file for file in unlisted if file.suffix.lower() not in SLIDE_SUFFIXES]
    elif rule.casefold() == BY_FOLDERS:
        grouping = _by_folders(slides)
    else:
        grouping = _by_pattern(slides, rule)
        expression = _compiled(rule)
    by_name = {_case_key(case): case for case in grouping.cases}
    by_folder: dict[Path, set[str]] = {}
    for case, names in grouping.cases.items():
        for name in names:
            by_folder.setdefault(slides[name].parent, set()).add(case)
    for file in unlisted:
        named = expression and _case_in(file.name.partition(".")[0], file, expression)
        owners = {by_name.get(_case_key(named), "")} if named else by_folder[file.parent]
        # A slide that is a case of its own is not joined by the files beside it.
        if len(owners) == 1 and (case := min(owners)) and grouping.cases[case] != [case]:
            grouping.absent.setdefault(case, []).append(file.name)
    return replace(grouping, rule=rule)


def is_table(rule: str) -> bool:
    return rule.casefold().endswith(_TABLE_SUFFIXES)


def _by_folders(slides: Mapping[str, Path]) -> Grouping:
    held: dict[Path, list[str]] = {}
    for name, path in slides.items():
        held.setdefault(path.parent, []).append(name)
    above_others = {parent for folder in held for parent in folder.parents}
    names = _distinct_names([folder for folder in held if folder not in above_others])
    grouping = Grouping({name: held[folder] for folder, name in names.items()})
    loose = [name for folder in held if folder in above_others for name in held[folder]]
    grouping.add_each_alone(loose, "it lies beside the folders of other cases")
    return grouping


def _distinct_names(folders: list[Path]) -> dict[Path, str]:
    """Name each folder, with as many of its parents as are needed to tell it from the others."""
    names = {folder: folder.as_posix() for folder in folders}
    for depth in range(max((len(folder.parts) for folder in folders), default=0), 0, -1):
        ends = {folder: "/".join(folder.parts[-depth:]) for folder in folders}
        counts = Counter(end.casefold() for end in ends.values())
        names |= {folder: end for folder, end in ends.items() if counts[end.casefold()] == 1}
    return names


def _by_pattern(slides: Mapping[str, Path], pattern: str) -> Grouping:
    expression = _compiled(pattern)
    grouping = Grouping()
    spellings: dict[str, str] = {}
    unmatched = []
    for name, path in slides.items():
        if found := _case_in(name, path, expression):
            grouping.cases.setdefault(spellings.setdefault(_case_key(found), found), []).append(name)
        else:
            unmatched.append(name)
    if not grouping.cases:
        cause = f"--cases '{pattern}' is not '{BY_FOLDERS}' or a table, and as a pattern it fits no slide"
        raise SettingsError(f"{cause}: {first_few(slides, 3)}. For H23-17_A1, a pattern is '{_PLACEHOLDER}_*'.")
    grouping.add_each_alone(unmatched, "its name does not fit the pattern")
    return grouping


def _case_in(name: str, path: Path, expression: re.Pattern[str]) -> str:
    part = "case" if "case" in expression.groupindex else min(1, expression.groups)
    texts = (name.rpartition("/")[2], path.name, name)
    return next((match[part].strip() for text in texts if (match := expression.search(tidy(text))) and match[part]), "")


def _case_key(case: str) -> str:
    """Letter case, stray spaces and the kind of dash do not make another case."""
    return plain_signs(case).casefold().replace(" ", "")


def _compiled(pattern: str) -> re.Pattern[str]:
    """Compile a regular expression, or a template in which {case} and * match any text and ? one character."""
    source = pattern
    if _PLACEHOLDER in pattern:
        wildcards = {_PLACEHOLDER: "(?P<case>.+?)", "*": ".*?", "?": "."}
        pieces = re.split(f"({'|'.join(map(re.escape, wildcards))})", pattern)
        source = "^" + "".join(wildcards.get(piece, re.escape(piece)) for piece in pieces) + "$"
    try:
        return re.compile(source, re.IGNORECASE)
    except re.error as error:
        cause = f"--cases '{pattern}' is not a valid pattern ({error.msg})."
        raise SettingsError(f"{cause} For H23-17_A1, one is '{_PLACEHOLDER}_*'.") from error


def _by_table(slides: Mapping[str, Path], path: Path) -> Grouping:
    table = read_label_table(path, TableSettings())
    if (column := table.find(*CASE_COLUMNS, *PATIENT_COLUMNS)) is None:
        raise CohortError(f"has no column of cases among: {table.describe_columns()}. Title one 'case'.", path)
    labels = read_labels(path, TableSettings(patient_column=table.header[column]), labelled=False)
    if not any(row.patient for row in labels.rows):
        raise CohortError(f"names no case in its column '{table.header[column]}'. Name one in every row.", path)
    rows = [replace(row, label=identifier_key(row.patient) or "none") for row in labels.rows]
    cohort = match_cohort(replace(labels, rows=rows), slides)
    grouping = Grouping(warnings=[*labels.notes, *cohort.doubts])
    spellings: dict[str, str] = {}
    row_numbers: dict[str, dict[str, int]] = {}
    for member in cohort.members:
        case = spellings.setdefault(member.row.label, member.row.patient)
        row_numbers.setdefault(case, {})[member.name] = member.row.number
    columns = SectionColumns(table, [member.row.number for member in cohort.members], grouping.warnings)
    for case, numbers in row_numbers.items():
        grouping.cases[case] = list(numbers)
        grouping.nodes |= columns.nodes(numbers)
        grouping.sections |= columns.sections(numbers)
    fileless = set(cohort.left_out.get(ROWS_WITH_NO_FILE, ()))
    for row in rows:
        if str(row) in fileless and row.label in spellings:
            grouping.absent.setdefault(spellings[row.label], []).append(row.slide)
    if elsewhere := {row.label: row.patient for row in rows if row.patient and row.label not in spellings}:
        grouping.warnings.append(f"Cases in {path.name} with no slide here: {first_few(elsewhere.values())}.")
    listed = {member.name for member in cohort.members}
    grouping.add_each_alone([name for name in slides if name not in listed], f"{path.name} does not list it")
    return grouping
