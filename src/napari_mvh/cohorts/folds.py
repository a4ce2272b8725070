"""Splits a cohort into folds that keep each patient, and on request each site, within one part."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy
from sklearn.model_selection import StratifiedGroupKFold

from napari_mvh.cohorts.cohort import Member
from napari_mvh.cohorts.labels import LabelRow
from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.spelling import identifier_key
from napari_mvh.errors import CohortError

_MOST_FOLDS = 100


@dataclass(frozen=True)
class Fold:
    """One fold, as indices into the cohort's members. Choices are made on `validation`, and `test` is only scored."""

    training: list[int]
    validation: list[int]
    test: list[int]
    name: str = "1"


def make_folds(
    members: Sequence[Member], count: int, validation_share: float, seed: int, table: Path, *, by_site: bool = False
) -> list[Fold]:
    groups = site_groups(members, table) if by_site else [member.patient for member in members]
    if len(set(groups)) < count:
        kind = "separate sites" if by_site else "patients"
        raise CohortError(f"has {len(set(groups))} {kind}, too few for {count} folds. Use fewer folds.", table)
    labels = [member.row.label for member in members]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # it warns of a rare class, and each fold is checked below
        try:
            splits = list(StratifiedGroupKFold(count, shuffle=True, random_state=seed).split(labels, labels, groups))
        except ValueError as error:
            raise CohortError(f"has too few slides of each class for {count} folds. Use fewer.", table) from error
    folds = [Fold(rest.tolist(), [], test.tolist(), str(number)) for number, (rest, test) in enumerate(splits, 1)]
    return [_with_validation(fold, members, validation_share, seed, table) for fold in folds]


def given_fold(members: Sequence[Member], validation_share: float, seed: int, table: Path) -> Fold:
    """Build the fold that the table's split gives. Without `val` rows, some training patients are set aside."""
    _refuse_leaks(members, [str(member.row.part) for member in members], "on both sides of the split", table)
    training, validation, test = (
        [row for row, member in enumerate(members) if member.row.part == part] for part in ("train", "val", "test")
    )
    return _with_validation(Fold(training, validation, test), members, validation_share, seed, table)


def column_folds(
    members: Sequence[Member], validation_share: float, seed: int, table: Path, *, by_site: bool = False
) -> list[Fold]:
    """Build the folds that a column of the table gives. With `by_site`, each site must lie within one fold."""
    names = sorted({member.row.fold for member in members}, key=lambda name: (len(name), name))
    if any(name.casefold() in ("train", "training") for name in names):
        raise CohortError("has 'train' in its column of folds. Give that column as the split instead.", table)
    if not 2 <= len(names) <= _MOST_FOLDS:
        raise CohortError(f"names {len(names)} folds ({first_few(names)}), but 2 to {_MOST_FOLDS} are needed.", table)
    _refuse_leaks(members, [f"fold {member.row.fold}" for member in members], "in several folds", table)
    if by_site and not keeps_together(site_groups(members, table), [member.row.fold for member in members]):
        raise CohortError("has a site in several of its folds, but folds by site must keep each site in one.", table)
    folds = []
    for name in names:
        test = [row for row, member in enumerate(members) if member.row.fold == name]
        rest = [row for row, member in enumerate(members) if member.row.fold != name]
        folds.append(_with_validation(Fold(rest, [], test, name), members, validation_share, seed, table))
    return folds


def keeps_together(groups: Sequence[str], folds: Sequence[str]) -> bool:
    return len(set(zip(groups, folds, strict=True))) == len(set(groups))


def are_by_site(sites: Sequence[str], folds: Sequence[str]) -> bool:
    """Whether there are several folds, every slide has a site, and no site is in two folds."""
    return all(sites) and len(set(folds)) > 1 and keeps_together(sites, folds)


def _refuse_leaks(members: Sequence[Member], parts: Sequence[str], where: str, table: Path) -> None:
    first_rows: dict[str, dict[str, LabelRow]] = {}
    for member, part in zip(members, parts, strict=True):
        first_rows.setdefault(member.patient, {}).setdefault(part, member.row)
    leaks = [
        "/".join(dict.fromkeys(row.patient for row in rows.values()))
        + ": "
        + " and ".join(f"{row} in {part}" for part, row in rows.items())
        for rows in first_rows.values()
        if len(rows) > 1
    ]
    if leaks:
        raise CohortError(
            f"has patients {where}, which leaks data and inflates the scores. {first_few(leaks, 6)}.", table
        )


def _with_validation(fold: Fold, members: Sequence[Member], share: float, seed: int, table: Path) -> Fold:
    """Set training patients aside for validation, unless the fold has some. Refuse it if either part lacks a class."""
    if not fold.validation:
        aside = _sample_patients([members[row] for row in fold.training], share, seed)
        training = [row for row in fold.training if members[row].patient not in aside]
        validation = [row for row in fold.training if members[row].patient in aside]
        fold = Fold(training, validation, fold.test, fold.name)
    classes = {member.row.label for member in members}
    for part, rows in (("training", fold.training), ("validation", fold.validation)):
        if missing := sorted(classes - {members[row].row.label for row in rows}):
            affected = first_few(member.row for member in members if member.row.label == missing[0])
            cause = f"leaves no '{missing[0]}' slide for {part}; that class is in {affected}."
            raise CohortError(f"{cause} Add patients, or change the split or the number of folds.", table)
    return fold


def _sample_patients(members: Sequence[Member], share: float, seed: int) -> set[str]:
    """Draw `share` of each class's patients: at least one, but never all."""
    label_sets: dict[str, set[str]] = {}
    for member in members:
        label_sets.setdefault(member.patient, set()).add(member.row.label)
    strata: dict[tuple[str, ...], list[str]] = {}
    for patient, labels in label_sets.items():
        strata.setdefault(tuple(sorted(labels)), []).append(patient)
    rng = np.random.default_rng(seed)
    aside: set[str] = set()
    for patients in strata.values():
        count = min(max(1, round(share * len(patients))), len(patients) - 1)
        aside.update(patients[index] for index in rng.permutation(len(patients))[:count])
    return aside


def site_groups(members: Sequence[Member], table: Path) -> list[str]:
    """Return each member's site. Sites that share a patient count as one."""
    if missing := [member.row for member in members if not member.row.site]:
        raise CohortError(f"gives no site in {first_few(missing)}. Fill a 'site' column, or use --site-column.", table)
    joined = scipy.cluster.hierarchy.DisjointSet(identifier_key(member.row.site) for member in members)
    first_site: dict[str, str] = {}
    for member in members:
        site = identifier_key(member.row.site)
        joined.merge(site, first_site.setdefault(member.patient, site))
    return [joined[identifier_key(member.row.site)] for member in members]
