import pytest

from napari_mvh.cohorts.labels import TableSettings, column_titles, read_labels
from napari_mvh.errors import CohortError
from tests.helpers import read_rows

UNTITLED = "test_001,Tumor,IDC,Macro\ntest_003,Normal,None,None\nTest_049,Normal,None,None\ntest_114,Tumor,ILC,Macro\n"


def labels_of(tmp_path, text, **settings):
    (tmp_path / "reference.csv").write_text(text, encoding="utf-8", newline="")
    return read_labels(tmp_path / "reference.csv", TableSettings(**settings))


@pytest.mark.parametrize(
    "text",
    [UNTITLED, UNTITLED.replace(",", ";").replace("\n", "\r\n"), UNTITLED.replace(",IDC,Macro", "")],
)
def test_the_test_sets_table_has_no_header_and_loses_no_row(tmp_path, text):
    labels = labels_of(tmp_path, text)
    assert [(row.number, row.slide, row.label, row.partly_outlined) for row in labels.rows] == [
        (1, "test_001", "Tumor", False),
        (2, "test_003", "Normal", False),
        (4, "test_114", "Tumor", True),
    ]
    assert "withdrew Test_049" in labels.notes[0]
    assert column_titles(labels.path)[:2] == ["image", "type"]


def test_the_whole_sets_table(data):
    table = data / "tables/camelyon16-reference.csv"
    rows = read_labels(table, TableSettings()).rows
    assert {row.slide: row.label for row in rows} == {row["image"]: row["type"] for row in read_rows(table)}
    assert sum(row.partly_outlined for row in rows) == 21
    assert {row.label for row in read_labels(table, TableSettings(target="class")).rows} == {
        "negative",
        "micro",
        "macro",
    }


def test_it_is_known_with_its_columns_in_another_order(tmp_path):
    (row,) = labels_of(tmp_path, "center,class,type,image\n1,macro,tumor,test_114.tif\n").rows
    assert (row.label, row.partly_outlined) == ("tumor", True)


def test_other_tables_are_not_taken_for_it(tmp_path):
    labels = labels_of(tmp_path, "slide,label\ntest_049,Normal\ntest_114,Tumor\n")
    assert [row.partly_outlined for row in labels.rows] == [False, False]
    with pytest.raises(CohortError, match="no column of slide names"):
        labels_of(tmp_path, UNTITLED + "other,Tumor,IDC,Macro\n")
