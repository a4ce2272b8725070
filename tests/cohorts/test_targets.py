"""Measurements, grades and survival as people type them."""

import openpyxl
import pytest

from napari_mvh.cohorts.cohort import require_unambiguous
from napari_mvh.cohorts.targets import OutcomeSettings, read_target
from napari_mvh.errors import CohortError
from tests.helpers import write_table


@pytest.fixture
def read(tmp_path):
    def of(cells, kind=None, events=None, order=(), separator=",", **settings):
        rows = [("slide", "x", "dead"), *((f"s{n}", c, (events or cells)[n]) for n, c in enumerate(cells))]
        text = "\n".join(separator.join(f'"{cell}"' for cell in row) for row in rows)
        (table := tmp_path / "t.csv").write_text(text, encoding="utf-8")
        columns = {"time": "x", "event": "dead"} if events else {"target": "x"}
        labels = read_target(table, OutcomeSettings(**columns, **settings), kind, order)
        require_unambiguous(labels.rows, table)
        return labels

    return of


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([0, 1], "classification"),
        ([6, 7, 8, 9, "9.0"], "classification"),
        (range(18), "classification"),
        (range(40, 80), "regression"),
        ([n / 7 for n in range(12)] + ["NA"], "regression"),
        ([f"{n},5" for n in range(12)], "regression"),
        ([f"{n} mm" for n in range(30)], "classification"),
        ([f"type {n}" for n in range(30)], "classification"),
    ],
)
def test_a_few_numbers_are_classes_and_many_a_measurement_and_neither_silently(read, cells, kind):
    labels = read(list(cells))
    assert labels.kind == kind
    assert bool(labels.remarks or labels.notes) == (len(cells) > 2 and "type" not in str(cells))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "2", "−3,25", "1,250"], [1.5, 2, -3.25, 1.25]),
        (["1,234.5", "1,234", "1 234", "1e3"], [1234.5, 1234, 1234, 1000]),
        (["1.234,5", "1.234", "734"], [1234.5, 1234, 734]),
        (["1.234", "2.5", "45%", "'7"], [1.234, 2.5, 45, 7]),
        (["1.234", "2.345", "3"], [1.234, 2.345, 3]),
        (["0", "NA", "n/a", "", "#DIV/0!", "[Not Available]"], [0, None, None, None, None, None]),
    ],
)
def test_numbers_are_read_as_their_column_writes_them(read, cells, values):
    assert [float(row.label) if row.label else None for row in read(cells, "regression").rows] == values


@pytest.mark.parametrize("cell", ["1,234", "1.234", ">90", "12 mm", "inf", "1e999", "3-5", "2021-03-01", "idem"])
def test_a_cell_that_is_no_plain_number_is_named(read, cell):
    with pytest.raises(CohortError, match=r"cell B3 \(row 3, 'x'\) holds"):
        read(["734", cell], "regression")


def test_events_may_be_worded_and_a_missing_one_leaves_its_row_out(read):
    events = ["1", "0.0", "TRUE", "Alive", "1:DECEASED", "", "NA"]
    labels = read([10, 20, 30, 0, "50,5", 60, 70], "survival", events)
    assert [row.label for row in labels.rows] == ["10.0", "20.0+", "30.0", "0.0+", "50.5", "", ""]
    for times, events, cause in (([1, 2], [1, 2], "cell C3.*an event is 1"), ([1, -2], [1, 0], "cannot be negative")):
        with pytest.raises(CohortError, match=cause):
            read(times, "survival", events)


@pytest.mark.parametrize(
    "order",
    [
        ["G1", "G2", "G3"],
        ["2", "9", "10"],
        ["T1a", "T1b", "T2"],
        ["Stage I", "Stage IIA", "Stage IIB", "Stage III", "Stage IV"],
        ["0", "1+", "2+", "3+"],
        ["Low Grade", "intermediate", "High Grade"],
        ["well differentiated", "moderately differentiated", "poorly differentiated"],
    ],
)
def test_grades_find_their_order(read, order):
    labels = read([*sorted(order, key=lambda name: name[::-1], reverse=True), "GX"], "ordinal")
    assert (list(labels.grades), labels.rows[-1].label) == (order, "")


def test_an_order_is_never_guessed(read):
    with pytest.raises(CohortError, match="--order"):
        read(["Tis", "T1", "T2"], "ordinal")
    assert read(["t1", "Tis", "T2"], "ordinal", order=["Tis", "T1", "T2"]).rows[0].label == "T1"
    with pytest.raises(CohortError, match="not among T1, T2: Tis"):
        read(["Tis", "T1", "T2"], "ordinal", order=["T1", "T2"])


def test_a_measurement_makes_two_subgroups(read):
    labels = read(list(range(40, 81)), subgroup="dead")
    assert [labels.rows[row].subgroups for row in (20, 21)] == [("60 or less",), ("above 60",)]


def survival_of(tmp_path, title, cells, **settings):
    rows = [("slide", "days", title), *((f"s{n}", 10 + n, cell) for n, cell in enumerate(cells))]
    table = write_table(tmp_path / "t.csv", rows)
    labels = read_target(table, OutcomeSettings(time="days", event=title, **settings), "survival")
    require_unambiguous(labels.rows, table)
    return [not row.label.endswith("+") for row in labels.rows]


@pytest.mark.parametrize(
    "title",
    [
        *("alive", "survived", "Living", "event_free", "cens", "CNSR", "Censored", "survival", "isAlive", "lebt"),
        *("no recurrence", "RelapseFree", "status (0=dead)", "vivant", "x"),
    ],
)
@pytest.mark.parametrize("cells", [("1", "0"), ("Yes", "No"), ("TRUE", "FALSE")])
def test_a_title_that_does_not_name_the_event_asks_for_its_value(tmp_path, title, cells):
    with pytest.raises(CohortError, match=r"which value.*--event-value"):
        survival_of(tmp_path, title, cells)
    assert survival_of(tmp_path, title, cells, event_value=0) == [False, True]
    assert survival_of(tmp_path, title, ["Alive", "dead"]) == [False, True]


@pytest.mark.parametrize("title", ["died", "os_event", "OS", "vital_status", "Recurrence", "survival event"])
def test_a_title_that_names_the_event_needs_no_answer(tmp_path, title):
    assert survival_of(tmp_path, title, [1, 0]) == [True, False]


def test_other_codings_of_an_event_are_asked_about(tmp_path):
    assert survival_of(tmp_path, "status", [1, 2], event_value="2") == [False, True]
    assert survival_of(tmp_path, "relapse", ["None", "Local"], event_value="local") == [False, True]
    for cells, value, cause in (
        ([0, 1, 2], "1", "one other value"),
        ([0, 1], "dead", "needs 'dead'"),
        ([1, ""], None, "empty cells may mean the opposite"),
        (["yes", "None"], None, "holds 'None'"),
    ):
        with pytest.raises(CohortError, match=cause):
            survival_of(tmp_path, "died", cells, event_value=value)


@pytest.mark.parametrize("order", [["None", "Mild", "Moderate", "Severe"], ["None", "1+", "2+"], ["NONE", "G1", "G2"]])
def test_none_is_the_lowest_grade(read, order):
    labels = read(order[::-1], "ordinal")
    assert (list(labels.grades), [row.label for row in labels.rows]) == (order, order[::-1])
    with pytest.raises(CohortError, match="--order"):
        read(["None", "0", "1"], "ordinal")


@pytest.mark.parametrize(("typed", "values"), [(30, [45, 30]), (0.3, [0.45, 0.3])])
def test_a_workbooks_percentage_is_on_the_scale_of_its_column(tmp_path, typed, values):
    book = openpyxl.Workbook()
    for row in (["slide", "label"], ["a", 0.45], ["b", typed]):
        book.active.append(row)
    book.active["B2"].number_format = "0%"
    book.save(tmp_path / "t.xlsx")
    assert [
        float(row.label) for row in read_target(tmp_path / "t.xlsx", OutcomeSettings(), "regression").rows
    ] == values


AGES = list(range(40, 80, 3))


@pytest.mark.parametrize(
    ("cells", "kind", "cause"),
    [
        *(([code, *AGES], "regression", "missing value") for code in (999, -99, "999.0", -9999, -1, 888, "999,9")),
        ([999, 999, 999, *range(100, 3000, 100)], "survival", "missing value"),
        ([99, 1, 2, 3], "ordinal", "missing value"),
        ([-9, 0, 1], None, "missing value"),
        *(([date, *AGES], "survival", "a date") for date in (20210304, "04032021", 210304, 44259)),
        ([2019, 2020, 2021], "survival", "a date"),
        ([20210304, *AGES], "regression", "a date"),
        (["0.45", "45%", "30%"], "regression", "fraction or a percentage"),
        (["1", "45 %"], "regression", "fraction or a percentage"),
    ],
)
def test_a_number_that_means_something_else_is_named(read, cells, kind, cause):
    with pytest.raises(CohortError, match=f"cell B2 .*{cause}"):
        read(cells, kind, [1] * len(cells) if kind == "survival" else None)


@pytest.mark.parametrize(
    "cells", [[99, *AGES], [999, 12, 2400], ["999e0", *AGES], [-99, -80, 60], ["0", "45%", "0.5%"], [-1, 0, 1, 2]]
)
def test_numbers_that_fit_their_column_are_taken(read, cells):
    assert all(row.label for row in read(cells, "regression").rows)
