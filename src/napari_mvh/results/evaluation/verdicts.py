"""A model's predictions beside the ground truth, by slide and by patient."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_mvh.arrays import Floats, Integers
from napari_mvh.cohorts.cohort import Member
from napari_mvh.cohorts.spelling import identifier_key
from napari_mvh.files import write_csv
from napari_mvh.metrics.grouping import rows_by
from napari_mvh.models.tasks.calibration import DecisionRule
from napari_mvh.models.tasks.interface import Conclusion, Targets, Task


@dataclass(frozen=True)
class Verdict:
    member: Member
    """The slide or, for a patient's verdict, their first slide."""
    target: Any
    conclusion: Conclusion
    rule: DecisionRule
    fold: str = ""

    @property
    def site(self) -> str:
        return identifier_key(self.member.row.site)

    def doubted(self) -> "Verdict":
        return replace(self, conclusion=self.conclusion._replace(uncertain=True))


@dataclass(frozen=True)
class Verdicts:
    task: Task
    rows: Sequence[Verdict]

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def targets(self) -> Targets:
        return np.array([row.target for row in self.rows])

    @cached_property
    def answers(self) -> Floats:
        return np.array([row.conclusion.probabilities for row in self.rows], float)

    @cached_property
    def calls(self) -> Integers:
        return np.array([row.conclusion.class_index for row in self.rows], int)

    @cached_property
    def patients(self) -> list[str]:
        return [row.member.patient for row in self.rows]

    def split(self, keys: Sequence[str]) -> dict[str, "Verdicts"]:
        return {key: Verdicts(self.task, [self.rows[row] for row in rows]) for key, rows in rows_by(keys).items()}

    def by_patient(self, joined: Mapping[str, Conclusion] | None = None) -> "Verdicts":
        """Combine the verdicts of each patient, and leave out patients whose slides' labels conflict.

        A patient's prediction in `joined`, which is for all their slides as one bag, takes the place of the slides'.
        """
        patients = []
        for patient, own in self.split(self.patients).items():
            first = own.rows[0]
            if (target := self.task.patients_target(own.targets)) is None:
                continue
            if (conclusion := (joined or {}).get(patient)) is None:
                conclusion = self.task.decide(self.task.patients_answer(own.answers), first.rule)
                # The decision rule knows nothing of other causes of doubt, such as blur.
                if all(row.conclusion.uncertain for row in own.rows):
                    conclusion = conclusion._replace(uncertain=True)
            patients.append(replace(first, target=target, conclusion=conclusion))
        return Verdicts(self.task, patients)

    def records(self, *, of_patients: bool = False) -> Iterator[dict[str, object]]:
        """Yield the rows of predictions.csv."""
        task = self.task
        for row in self.rows:
            answer, class_index, uncertain = row.conclusion
            estimate = task.estimate(answer, row.rule)
            yield {
                **({} if of_patients else {"slide": row.member.name}),
                "patient": row.member.row.patient or row.member.name,
                "fold": row.fold,
                **task.truth_columns(row.target),
                "prediction": estimate.pop("value", task.verdict(answer, class_index)),
                "uncertain": str(bool(uncertain)).lower(),
                **{f"p_{name}": float(p) for name, p in zip(task.probability_names, answer, strict=False)},
                **estimate,
                **({"site": row.member.row.site} if row.member.row.site else {}),
            }

    def write(self, path: Path, *, of_patients: bool = False) -> None:
        first = "patient" if of_patients else "slide"
        write_records(path, sorted(self.records(of_patients=of_patients), key=lambda row: str(row[first])), [first])


def write_records(path: Path, records: Sequence[Mapping[str, object]], titles: Sequence[str] = ()) -> None:
    header = list(dict.fromkeys([*titles, *(title for record in records for title in record)]))
    write_csv(path, header, ([record.get(title) for title in header] for record in records))
