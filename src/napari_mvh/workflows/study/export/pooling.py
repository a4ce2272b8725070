"""Pools tile features into one embedding for each slide and each patient, and writes them as feature files."""

import csv
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch

from napari_mvh.arrays import Floats
from napari_mvh.cohorts.cohort import match_cohort
from napari_mvh.cohorts.labels import listing_of, read_labels
from napari_mvh.cohorts.private_records import recall_patients
from napari_mvh.encoders.runtimes.devices import choose_device
from napari_mvh.errors import CohortError, SettingsError
from napari_mvh.features.bag import Bag, join_bags
from napari_mvh.features.bag_cache import BagCache
from napari_mvh.features.feature_files import write_bag
from napari_mvh.files import write_csv
from napari_mvh.metrics.grouping import rows_by
from napari_mvh.models.model import Model
from napari_mvh.models.module import SlideModel
from napari_mvh.paths import portable_name
from napari_mvh.progress import Notice, Progress, Steps
from napari_mvh.training.settings import PoolingOptions
from napari_mvh.workflows.extraction.imported import hints_for
from napari_mvh.workflows.origins import slide_keys_of, with_earlier_keys
from napari_mvh.workflows.study.inputs.feature_checks import check_features, named_feature_files

_LEARNED_FROM = "The model that made the embedding had learned from this patient, which inflates any metric."
_UNITS = ("slide", "patient")
_NOT_IN_FILE_NAMES = str.maketrans(dict.fromkeys('<>:"/\\|?*', "_"))


class Embeddings(NamedTuple):
    """Each slide's and each patient's vector, by name."""

    slides: dict[str, Floats]
    patients: dict[str, Floats]


def pool(
    features: Path, out: Path, model_file: Path | None, table: Path | None, options: PoolingOptions
) -> Steps[Embeddings]:
    """Write an embedding for each slide and, given a table, for each patient. They replace those of an earlier run."""
    if out.resolve().is_relative_to(features.resolve()):
        raise SettingsError("lies among the features, which would then be mixed with it. Choose another folder.", out)
    if any(features.resolve().is_relative_to((out / f"{unit}s").resolve()) for unit in _UNITS):
        raise SettingsError("holds the features, which would then be replaced. Choose another folder.", out)
    files = named_feature_files(features)
    labels = listing_of(list(files), features) if table is None else read_labels(table, options, labelled=False)
    cohort = match_cohort(labels, files)
    if table is not None and not any(member.row.patient for member in cohort.members):
        raise CohortError("has no column of patients. Name it with --patient-column.", table)
    model = None if model_file is None else Model.load(model_file, choose_device(options.device))
    checked = yield from check_features(labels, cohort, lambda _: hints_for(options, None, None), BagCache())
    members = checked.cohort.members
    notes = [*labels.notes, *checked.cohort.notes()]
    source = f"mean of {checked.usual.encoder or 'tile features'}"
    is_seen = [False] * len(members)
    if model is not None:
        notes += model.check(checked.loads[members[0]](), members[0].path)
        source = f"napari-mvh model {model.card.digest[:16]}"
        seen = recall_patients(model.card.seen, model.card.digest)
        is_seen = seen.among([m.known_as(with_earlier_keys(slide_keys_of(m.path))) for m in members])
        notes += [f"For {sum(is_seen)} of {len(members)} slides: {_LEARNED_FROM}"] * any(is_seen)
    for note in notes:
        yield Notice(note, is_warning=True)

    found = Embeddings({}, {})
    slides = {member.name: [row] for row, member in enumerate(members)}
    patients = {members[rows[0]].row.patient: rows for rows in rows_by(m.patient for m in members).values()}
    groups = (slides, {} if table is None else patients)
    for unit, rows_of, vectors in zip(_UNITS, groups, found, strict=True):
        for done, (name, rows) in enumerate(rows_of.items()):
            yield Progress(f"Pooling each {unit}", done, len(rows_of))
            vectors[name] = _vector(join_bags([checked.loads[members[row]]() for row in rows]), model)
    for unit, rows_of, vectors in zip(_UNITS, groups, found, strict=True):
        _remove_earlier_run(out, unit)
        if not vectors:
            continue
        # The table comes first, so that the next run finds the files even if this one is interrupted.
        header = [unit, *(f"e{number}" for number in range(len(next(iter(vectors.values())))))]
        write_csv(out / f"{unit}s.csv", header, ([name, *vector] for name, vector in vectors.items()))
        for done, (name, rows) in enumerate(rows_of.items()):
            yield Progress(f"Writing each {unit}", done, len(rows_of))
            caution = _LEARNED_FROM * any(is_seen[row] for row in rows)
            write_bag(_file_of(out, unit, name), Bag(vectors[name][None], extractor=source), caution=caution)
    return found


def _file_of(out: Path, unit: str, name: str) -> Path:
    stem = name if unit == "slide" else name.translate(_NOT_IN_FILE_NAMES).lstrip(".")
    return out / f"{unit}s" / f"{portable_name(stem)}.h5"


def _remove_earlier_run(out: Path, unit: str) -> None:
    """Remove an earlier table of embeddings and the files that it lists. Any other file may be the user's."""
    table, folder = out / f"{unit}s.csv", out / f"{unit}s"
    with suppress(OSError, ValueError, csv.Error):
        header, *rows = csv.reader(table.read_text(encoding="utf-8-sig").splitlines())
        if header[:2] == [unit, "e0"]:
            # `write_csv` puts an apostrophe before a name that starts like a formula.
            listed = {_file_of(out, unit, name) for cell, *_ in rows for name in (cell, cell.removeprefix("'"))}
            for file in listed.intersection(folder.rglob("*.h5")):
                file.unlink()
            table.unlink()
            folder.rmdir()


def _vector(bag: Bag, model: Model | None) -> Floats:
    if model is None:
        return bag.features.mean(0)
    cells = None if bag.layout is None else torch.as_tensor(bag.layout.cells)
    with torch.no_grad():
        return SlideModel(model).eval().embed(torch.as_tensor(bag.features), cells).cpu().numpy()
