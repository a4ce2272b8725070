"""A table means one thing however it is spelled, or else the run stops at the cell."""

from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mvh.cohorts.cohort import match_cohort
from napari_mvh.cohorts.folds import given_fold, make_folds
from napari_mvh.cohorts.labels import TableSettings, read_labels
from napari_mvh.cohorts.seen import KnownAs, SeenPatients
from napari_mvh.errors import CohortError
from tests.helpers import SEEDED, write_table

FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
SPELLINGS = [
    *(str, str.lower, " {}\xa0".format, "'{}".format, "\u200b{}".format, lambda name: name.translate(FULL_WIDTH)),
    *(lambda name, mark=mark: name.replace("-", mark) for mark in ("", " ", "_", "–", "/", "-0")),
    lambda name: name.replace("Ü", "U\u0308"),
    lambda name: f"{int(name)}.0" if name.isdigit() else name,
    lambda name: name.lstrip("0"),
]
NOT_A_NAME = ["", '"', "〃", "same", "#REF!", "n/a", "NA", "--", "1.23457E+11"]


def cohort_of(tmp_path, rows, files, **chosen):
    labels = read_labels(write_table(tmp_path / "t.csv", rows), TableSettings(**chosen))
    return match_cohort(labels, {name: tmp_path / f"{name}.h5" for name in files})


def labels_by_file(cohort):
    return {member.name: member.row.label for member in cohort.members}


@settings(SEEDED, max_examples=48)
@given(
    st.data(), st.sampled_from(["P-{:02}", "MÜ-{}", "{:03}"]), st.sampled_from(["csv", "xlsx", "merged"]), st.booleans()
)
def test_no_patient_is_on_both_sides_however_the_table_spells_them(tmp_path, data, pattern, kind, has_a_gap):
    owners = [patient for patient in range(1, 13) for _ in range(data.draw(st.integers(1, 3)))]
    cells = [data.draw(st.sampled_from(SPELLINGS))(pattern.format(patient)) for patient in owners]
    if has_a_gap := has_a_gap and kind != "merged":
        cells[data.draw(st.integers(0, len(cells) - 1))] = data.draw(st.sampled_from(NOT_A_NAME))
    parts = [("train", "test")[patient > 8] for patient in owners]
    parts[-1] = data.draw(st.sampled_from(["test", "train"]))
    rows = [["patient", "slide", "label", "part"]]
    rows += [[cell, f"s{n}", "ab"[owners[n] % 2], parts[n]] for n, cell in enumerate(cells)]
    table = write_table(tmp_path / "t.csv", rows)
    if kind != "csv":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for patient in set(owners) if kind == "merged" else ():
            book.active.merge_cells(
                f"A{owners.index(patient) + 2}:A{owners.index(patient) + owners.count(patient) + 1}"
            )
        book.save(table := tmp_path / "t.xlsx")

    def read_members():
        files = {f"s{n}": Path() for n in range(len(owners))}
        return match_cohort(read_labels(table, TableSettings(split="part")), files).members

    if has_a_gap:
        with pytest.raises(CohortError, match=r"cell A\d+ "):
            read_members()
        return
    members = read_members()
    folds = make_folds(members, 3, 0.2, data.draw(st.integers(0, 9)), table)
    if len(set(zip(owners, parts, strict=True))) > 12:
        with pytest.raises(CohortError, match="both sides"):
            given_fold(members, 0.2, 0, table)
    else:
        folds.append(given_fold(members, 0.2, 0, table))
    for fold in folds:
        assert sum(len({owners[row] for row in side}) for side in (fold.training, fold.validation, fold.test)) == 12
    assert len({member.patient for member in members}) == 12


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["a", "--", "#VALUE!", "#DIV/0!", "#WERT!", "[Not Available]", "'--", ".", "–", "unknown"], ["a"]),
        (["1", "1.0", "1,0", "01", "0", "0.00", "1.5", "10"], ["1", "1", "1", "1", "0", "0", "1.5", "10"]),
        (["+", "-", "−", "++", "--"], ["+", "-", "-", "++"]),
        (["no tumour", "No_Tumor", "#1", "None", "ER-", "ER"], ["No_Tumor", "No_Tumor", "#1", "None", "ER-", "ER"]),
    ],
)
def test_only_labels_become_classes_each_in_one_spelling(tmp_path, cells, labels):
    rows = [["slide", "label"], *([f"s{n}", cell] for n, cell in enumerate(cells))]
    assert list(labels_by_file(cohort_of(tmp_path, rows, [row[0] for row in rows[1:]])).values()) == labels


def test_typed_ditto_marks_do_not_swallow_the_rows_between_them(tmp_path):
    (table := tmp_path / "t.csv").write_text('patient,slide,label\nP1,a,x\n",b,x\n",c,x\nP2,d,y\n')
    with pytest.raises(CohortError, match="row 3 has a lone quote"):
        read_labels(table, TableSettings())


def test_a_blank_patient_matters_only_in_a_row_that_is_used(tmp_path):
    rows = [["patient", "slide", "label"], ["P1", "a", "x"], ["", "b", ""], ["", "Total", "2"]]
    assert labels_by_file(cohort_of(tmp_path, rows, "ab")) == {"a": "x"}


def test_the_sheet_is_the_active_one_or_is_asked_for(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this study"])
    for title in ("Draft", "Final"):
        for row in (["slide", "label"], ["a", title]):
            (book[title] if title in book else book.create_sheet(title)).append(row)
    book.save(table := tmp_path / "t.xlsx")
    with pytest.raises(CohortError, match="several sheets that could be meant"):
        read_labels(table, TableSettings())
    assert read_labels(table, TableSettings(sheet="final")).rows[0].label == "Final"


@pytest.mark.parametrize(
    ("names", "files", "matched"),
    [
        (["A/HE.svs", "B/HE.svs"], ["B/HE", "A/HE"], {"A/HE": "0", "B/HE": "1"}),
        (["A/HE.svs", "B/HE.svs"], ["B/HE"], {"B/HE": "1"}),
        (["H23/1", "2"], ["1", "2"], {"2": "1"}),
        (["H23/1", "1"], ["1"], {"1": "1"}),
        ([r"D:\scans\1.svs", "/mnt/other/2.svs", "ward/3.ndpi"], ["1", "2", "3"], {"1": "0", "2": "1", "3": "2"}),
        (["A1", "a1"], ["a1", "A1"], {"A1": "0", "a1": "1"}),
        (["A1", "a1"], ["a1"], {"a1": "1"}),
    ],
)
def test_a_row_gives_its_label_to_its_own_slide_only(tmp_path, names, files, matched):
    rows = [["slide", "label"], *([name, number] for number, name in enumerate(names))]
    assert labels_by_file(cohort_of(tmp_path, rows, files)) == matched


@pytest.mark.parametrize("names", [["A/HE.svs", "B/HE.svs"], ["H23/HE", "H24/HE"]])
def test_two_rows_that_could_each_be_one_file_are_refused_even_if_they_agree(tmp_path, names):
    with pytest.raises(CohortError, match="any of them could be the file HE"):
        cohort_of(tmp_path, [["slide", "label"], *([name, "x"] for name in names)], ["HE"])


def test_the_patient_names_the_folder_where_all_slides_have_one_name(tmp_path):
    rows = [["patient", "slide", "label"], ["P1", "HE.svs", "x"], ["P2", "HE.svs", "y"]]
    assert labels_by_file(cohort_of(tmp_path, rows, ["P1/HE", "P2/HE"])) == {"P1/HE": "x", "P2/HE": "y"}


def test_valid_tables_that_a_wrong_separator_cannot_read(tmp_path):
    (table := tmp_path / "t.csv").write_text('slide,label,note\na,x,"seen;"\nb,y,\n')
    assert [row.label for row in read_labels(table, TableSettings()).rows] == ["x", "y"]
    genes = [f"expression_of_gene_{number}" for number in range(10_000)]
    assert labels_by_file(cohort_of(tmp_path, [["slide", "label", *genes], ["a", "x", *genes]], "a")) == {"a": "x"}


def test_a_slide_is_seen_by_its_patient_or_content_and_by_name_only_for_want_of_those():
    seen = SeenPatients.of([KnownAs("001", "P-01", ["key"])])
    slides = [KnownAs("a", "p1"), KnownAs("b", "P2", ["key"]), KnownAs("001", "P3"), KnownAs("001"), KnownAs("P1")]
    assert seen.among(slides) == [True, True, False, True, False]
