"""The block, level and stain that names, tables and people give a case's slides."""

from dataclasses import replace
from pathlib import Path

import pytest

from napari_mvh.cohorts.cases import Grouping, group
from napari_mvh.cohorts.sections import Section
from napari_mvh.cohorts.stains import Stain, stain_called
from napari_mvh.errors import CohortError
from napari_mvh.results.cases.grouping import cases_of, joined_slides
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.record import CaseRecord
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.remarks import Remarks
from tests.helpers import write_table
from tests.results.test_staging import deposit, slide

HE, CK, OTHER = Stain


def case_named(*names, case="H27-1", **fields):
    (found,) = cases_of(Grouping({case: list(names)}), [SlideReading(name, "missing", **fields) for name in names])
    return found


def case_listed(tmp_path, header, rows, remarks=()):
    names = [row[0] for row in rows]
    table = write_table(tmp_path / "t.csv", [("case", "slide", *header), *(("H1", *row) for row in rows)])
    grouping = group({name: Path(f"/{name}.svs") for name in names}, str(table))
    readings = [SlideReading(name, "missing", remarks=dict(remarks).get(name, Remarks())) for name in names]
    return cases_of(grouping, readings)[0], " ".join(grouping.warnings)


def said(case):
    return [(each.block_name, each.level, each.stain) for each in case.slides]


@pytest.mark.parametrize(
    ("name", "block", "level", "stain"),
    [
        ("H27-1_A1_L2_HE", "A1", "2", HE),
        ("S23-17 A1-2 AE1AE3", "A1", "2", CK),
        ("S23-17 1B level 03 H&E", "1B", "3", HE),
        ("B2 panCK", "B2", "", CK),
        ("H27-1/H27-1_A1_CK", "A1", "", CK),
        ("H27-1 block C MNF116", "C", "", CK),
        ("H27-1_SLN2_CAM5.2 - 2027-01-02 10.11.12", "SLN2", "", CK),
        ("H27-1_A1_IHC_CK8-18_40x", "A1", "", CK),
        ("H27-1_A3_L4_20270102T101112_NanoZoomer_SN42_Default_HE", "A3", "4", HE),
        ("H27-1_A3_CK_GT450_0099123", "A3", "", CK),
        ("H27-1_A3_L7_HE_01", "A3", "7", HE),
        ("H27-1_A3.ome", "A3", "", HE),
        ("occult-cytokeratin", "", "", CK),
        *((f"H27-1_A1_{marker}", "A1", "", OTHER) for marker in ("CK20", "CK 20", "CK5-6", "CK5_6", "HER2", "CD3")),
        *((f"H27-1_A1_{words}", "A1", "", OTHER) for words in ("cytokeratin 20", "CK_p63", "panCK control")),
        *((f"H27-1_A1_{words}", "A1", "", OTHER) for words in ("CK_p63_scan1", "CK neg")),
        ("CK_H27-1_A1", "A1", "", HE),
        ("Smith_CK_S23-17", "", "", HE),
        ("CK19-12_A1", "A1", "", HE),
        ("H27-1_A1_HE_CK", "A1", "", HE),
        ("neck keratinizing back", "", "", HE),
        ("TCGA-A1-A0SK-01Z-00-DX1", "", "", HE),
    ],
)
def test_what_a_name_proposes(name, block, level, stain):
    assert said(case_named(name)) == [(block, level, stain)]


@pytest.mark.parametrize(
    ("names", "is_joined"),
    [
        ("H27-1_A1_L1_HE, H27-1_A1_L2_HE, h27-1 a1 panCK", True),
        ("S23-17 A1-1, S23-17 A1-2 AE1AE3", True),
        ("occult-he, occult-cytokeratin", True),
        ("H27-1_A1_L1_HE_scan0041, H27-1_A1_L2_HE_scan0042, H27-1_A1_CK", True),
        ("H27-1_A1_HE_left, H27-1_A1_HE_right", False),
        ("H27-1_A1, H27-1_A2", False),
        ("H27-1_A1_HE, H27-9_A1_CK", False),
        ("left/A1_HE, right/A1_HE", False),
        ("H27-1_A1_left, H27-1_A1_right", False),
        ("H27-1_1, H27-1_2", False),
        ("H23-17, H23-18", False),
        ("B3-1, B3-2", False),
        ("Smith 1950 H23-17, Smith 1950 H23-18", False),
        ("H27-1 axilla level 1, H27-1 axilla level 2", False),
        ("H27-1_HE_1, H27-1_HE_2, H27-1_CK", False),
        ("patient_004_node_1, patient_004_node_2", False),
    ],
)
def test_names_are_joined_only_if_they_differ_in_nothing_but_level_and_stain(names, is_joined):
    case = case_named(*names.split(", "))
    assert joined_slides(case) == [case.slides] * is_joined


@pytest.mark.parametrize(
    ("names", "is_asked"),
    [
        ("H27-1_L1_HE, H27-1_L2_HE", True),
        ("H27-1_A1_HE, H27-1_A1_recut_HE", True),
        ("H27-1_A1_L1, scan7_H27-1_A1_L2", True),
        ("H27-1-A-1-1, H27-1-A-1-2", True),
        ("H27-1_SLN1_A1, H27-1_SLN1_A2", True),
        ("H27-1-A-1-1, H27-1-A-2-1", False),
        ("2027_B12_A1_L1_SN42, 2027_B12_A2_L1_SN42", False),
        ("H27-1_A1_L1, H27-1_A2_L1", False),
        ("B3-1, B3-2", False),
    ],
)
def test_slides_that_may_be_levels_add_no_node_unasked(names, is_asked):
    names = names.split(", ")
    readings = [replace(slide(deposit(2500)), name=name, slide_key=name) for name in names]
    (case,) = cases_of(Grouping({"H27-1": names}), readings)
    assert (case.examined_nodes, "may be levels" in str(case.reasons_to_ask)) == (2, is_asked)
    entered = [replace(each, remarks=Remarks(node=block)) for each, block in zip(readings, "XY", strict=True)]
    assert not cases_of(Grouping({"H27-1": names}), entered)[0].questions


def test_a_block_is_not_named_after_the_folders_of_its_case():
    case = case_named("Jane Roe/H27-1/node-he", "Jane Roe/H27-1/node-ck")
    assert [each.block_name for each in case.slides] == ["node"] * 2


def test_the_name_of_a_case_is_no_block():
    assert not joined_slides(case_named("A1_L1", "A1_L2", case="A1"))


def test_colours_overrule_a_name_and_never_say_cytokeratin():
    names = ("x_CK", "x", "y_HE")
    assert said(case_named(*names, colours=HE)) == [("", "", HE)] * 3
    assert said(case_named(*names, colours=OTHER)) == [("x", "", CK), ("x", "", OTHER), ("", "", OTHER)]


@pytest.mark.parametrize(
    ("stain", "cells"),
    [
        (HE, ["H&E", "H & E", "he", "H+E", "Hematoxylin and eosin", "Hämatoxylin-Eosin"]),
        (CK, ["CK", "Pan-CK", "pancytokeratin", "CK AE1/AE3", "AE1/3", "IHC: cytokeratin", "CAM 5.2", "CK7"]),
        (OTHER, ["CK20", "CK 5/6", "HER2", "Ki-67", "IHC", "other"]),
        (None, ["routine", "thick"]),
    ],
)
def test_the_stains_in_a_table(stain, cells):
    assert {cell: stain_called(cell) for cell in cells} == dict.fromkeys(cells, stain)


def test_a_person_overrides_a_table_which_overrides_a_name(tmp_path):
    rows = [("A1_L1_CK", "", "n/a", ""), ("A2_L1_CK", "B1", "2.0", "H&E"), ("A3_L1_CK", "B1", "2", "routine")]
    remarks = {"A3_L1_CK": Remarks(node="C", level="deep", stain=OTHER)}
    case, warnings = case_listed(tmp_path, ("Cassette", "Level", "Staining"), rows, remarks)
    assert said(case) == [("A1", "1", CK), ("B1", "2", HE), ("C", "deep", OTHER)]
    assert "not understood: routine" in warnings


@pytest.mark.parametrize(
    ("header", "rows", "joined"),
    [
        (["block"], ["A1", "a 1", "A2"], "ab"),
        (["block"], ["FFPE", "FFPE", "frozen"], ""),
        (["block"], ["y", "y", "n"], ""),
        (["block", "part"], ["1 A", "1 B", "1 B"], "bc"),
        (["block", "node_id"], ["A1 1", "A2 1", "A2 -"], "abc"),
    ],
)
def test_which_slides_a_table_joins(tmp_path, header, rows, joined):
    cells = [(name, *row.split(maxsplit=len(header) - 1)) for name, row in zip("abc", rows, strict=True)]
    case, _ = case_listed(tmp_path, header, cells)
    assert "".join(each.name for block in joined_slides(case) for each in block) == joined


def test_a_ditto_mark_is_named(tmp_path):
    with pytest.raises(CohortError, match=r"cell C3 .* ditto"):
        case_listed(tmp_path, ["block"], [("a", "A1"), ("b", "ditto")])


def test_a_stage_that_rests_on_names_says_so_and_an_earlier_signature_keeps_its_stage():
    names = [f"H1_A1_L{level}" for level in range(4)]
    readings = [replace(slide(deposit(2500)), name=name, slide_key=name) for name in names]
    grouping = Grouping({"H1": names})
    (joined,) = cases_of(grouping, readings)
    assert (joined.stage, joined.examined_nodes) == ("pN1", 1)
    assert "Apart, they give pN2" in " ".join(joined.warnings)

    def reopened(signed):
        record = CaseRecord(conclusion=signed.stage, sign_offs=(signed.signed("A", signed.stage),))
        return cases_of(grouping, readings, lambda case: replace(case, record=record))[0]

    earlier = reopened(Case("H1", readings))
    for case, stage in ((earlier, "pN2"), (reopened(earlier), "pN2"), (reopened(joined), "pN1")):
        assert (case.stage, case.is_signed_off) == (stage, True)

    grouping.sections[names[0]] = Section(level="7")
    assert reopened(joined).amendments == [f"the level of {names[0]}"]
    names.append("H1_A1_CK")
    readings.append(replace(slide(), name=names[-1], slide_key="late"))
    late = reopened(earlier)
    assert (late.amendments, said(late)[-2:]) == (["H1_A1_CK was added"], [("", "", HE), ("A1", "", CK)])
