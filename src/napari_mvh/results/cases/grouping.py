"""Putting what is known of each slide into its case."""

from collections.abc import Sequence
from dataclasses import replace

from napari_mvh.cohorts.cases import Grouping
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.staging import Case


def cases_of(grouping: Grouping, readings: Sequence[SlideReading]) -> list[Case]:
    """Group slides into cases, sorted by name. A reviewer's move of a slide overrides the grouping."""
    by_the_rule = {slide: case for case, slides in grouping.cases.items() for slide in slides}
    names = {case.casefold(): case for case in grouping.cases}
    members: dict[str, list[SlideReading]] = {}
    renamed: dict[str, str] = {}
    for reading in readings:
        ruled = by_the_rule.get(reading.name, reading.name)
        moved = reading.remarks.case
        name = (moved if moved in grouping.cases else names.setdefault(moved.casefold(), moved)) if moved else ruled
        renamed[ruled] = ruled if renamed.get(ruled) == ruled else name
        node = grouping.nodes.get(reading.name, "")
        members.setdefault(name, []).append(replace(reading, node=node) if node else reading)
    listed = {reading.name for reading in readings}
    for case, slides in grouping.cases.items():
        for slide in (*slides, *grouping.absent.get(case, ())):
            if slide not in listed:
                members.setdefault(renamed.get(case, case), []).append(SlideReading(slide, "missing"))
    return [Case(name, slides) for name, slides in sorted(members.items())]
