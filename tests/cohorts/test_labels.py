import zipfile
from pathlib import Path

import openpyxl
import pytest

from napari_mvh.cohorts.cohort import classes_of, match_cohort
from napari_mvh.cohorts.folds import given_fold, make_folds
from napari_mvh.cohorts.labels import TableSettings, choose_negative, read_labels
from napari_mvh.errors import CohortError
from tests.helpers import read_rows, write_table

CLEAN = "slide,patient,label\n007,Müller,None\n7,b,Tumeur été\n1E3,c,Tumeur été\na.1,d,None\n"
EXPECTED = {"007": "None", "7": "Tumeur été", "1E3": "Tumeur été", "a.1": "None"}
FILES = {name: Path(name) for name in [*EXPECTED, "a.2"]}


def cohort_of(tmp_path, content, files=FILES, **settings):
    path = tmp_path / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return match_cohort(read_labels(path, TableSettings(**settings)), files)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", "|").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Study of 2024, final\n\n" + CLEAN.replace("\n7", "\n,,\n\n7"),
        "Slide,,\n" + CLEAN,
        CLEAN.replace("slide,patient,label", " Slide ID ,Case-ID,DIAGNOSIS").replace(",None", ", None\xa0"),
        CLEAN.replace("007", "007.SVS").replace("a.1", r"D:\scans\a.1.ome.tif").replace("1E3", "1e3.h5"),
        CLEAN + "a.1,d,NONE\n",
    ],
)
def test_every_spelling_gives_the_clean_tables_labels(tmp_path, content):
    cohort = cohort_of(tmp_path, content)
    assert {member.name: member.row.label for member in cohort.members} == EXPECTED
    assert cohort.members[0].row.patient == "Müller"


@pytest.mark.parametrize("label", ["Noë Tônö-Vuçlébô", "Gedo ✅", "Мана"])
def test_utf8_is_never_taken_for_another_encoding(tmp_path, label):
    assert cohort_of(tmp_path, f"slide,label\n7,{label}\n").members[0].row.label == label


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("size µm", "cp1252"),
        ("Gewebe groß", "cp1252"),
        ("Мана", "cp1251"),
        ("恶性肿瘤", "gb18030"),
        ("bénin", "utf-16-le"),
    ],
)
def test_a_short_table_in_a_windows_encoding_keeps_its_letters(tmp_path, label, encoding):
    assert cohort_of(tmp_path, f"slide,label\n7,{label}\n".encode(encoding)).members[0].row.label == label


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in (["Cohort"], [], ["slide", "label"], [7, "None"], [7.0, 1], ["1E3", 1.0]):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    rows = read_labels(tmp_path / "a.xlsx", TableSettings()).rows
    assert [(row.number, row.slide, row.label) for row in rows] == [(4, "007", "None"), (5, "7", "1"), (6, "1E3", "1")]


def test_unmatched_and_unlabelled_rows_are_listed(tmp_path):
    assert cohort_of(tmp_path, "slide,label\n007,a\n7,\n1E3,#N/A\nlost,b\na.1,b\n").left_out == {
        "Rows with no file": ["row 5 (lost)"],
        "Rows with no label": ["row 3 (7)", "row 4 (1E3)"],
        "Files with no row": ["a.2"],
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "7.svs,b,None\n", r"row 3 \(7\) and row 6 \(7.svs\)"),
        ("", "is empty"),
        ("slide,age,grade\n7,50,2\n", "Name it with --target"),
        ("x,label\n7,a\n", "no column of slide names"),
        ("slide,label,Label\n7,a,b\n", "two columns named"),
        ("slide,label\n7,a\n007,b,c\n1E3,a\n", "row 3 has more cells"),
        ('slide,label\n7,"a\n007,b\n1E3,a\n', "quote"),
        ("slide,label\nother,a\n", "names none of the files"),
        (b"PK\x03\x04broken", "not a readable .xlsx"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(CohortError, match=cause):
        cohort_of(tmp_path, content)


def test_one_name_in_two_folders_needs_its_folder(tmp_path):
    files = {name: Path(name) for name in ("x/a", "y/a")}
    assert [member.name for member in cohort_of(tmp_path, "slide,label\ny/a.svs,t\n", files).members] == ["y/a"]
    with pytest.raises(CohortError, match="could mean x/a, y/a"):
        cohort_of(tmp_path, "slide,label\na,t\n", files)


def test_a_single_class_is_refused(tmp_path):
    with pytest.raises(CohortError, match=r"only the class 'a', in row 2 \(007\), row 3"):
        classes_of(cohort_of(tmp_path, "slide,label\n007,a\n7,A\n").members, tmp_path)


def test_the_negative_label_is_found_or_given():
    table = Path("labels.csv")
    assert choose_negative(["Normal_tissue", "tumor_tissue"], None, table) == "Normal_tissue"
    assert choose_negative(["LUAD", "LUSC"], None, table) is None
    assert choose_negative(["normal", "tumour"], "", table) is None
    with pytest.raises(CohortError, match="no label 'clear'"):
        choose_negative(["a", "b"], "clear", table)


def test_stamps_pair_of_tables(data):
    settings = TableSettings(target="TP53", slide_table=data / "tables/stamp-slide.csv")
    labels = read_labels(data / "tables/stamp-clini.csv", settings)
    truth = {row["PATIENT"]: row["TP53"] for row in read_rows(data / "tables/stamp-clini.csv")}
    cohort = match_cohort(labels, {row["slide_id"]: Path() for row in read_rows(data / "tcga/brca.csv")})
    assert len(cohort.members) > 700
    assert all(m.row.label == truth[m.name[:12]] and m.row.patient == m.name[:12] for m in cohort.members)


def test_clams_splits(data):
    splits = data / "tables/clam-splits.csv"
    parts = {
        row.slide: row.part
        for row in read_labels(data / "tables/clam-labels.csv", TableSettings(split=str(splits))).rows
    }
    for part in ("train", "val", "test"):
        assert {name for name in parts if parts[name] == part} == {row[part] for row in read_rows(splits)} - {""}


def members_of(tmp_path, rows, **settings):
    table = write_table(tmp_path / "t.csv", [["slide", "patient", "label", "site", "part"], *rows])
    return match_cohort(read_labels(table, TableSettings(**settings)), {row[0]: Path() for row in rows}).members


@pytest.mark.parametrize("by_site", [False, True])
def test_folds_are_stratified_and_keep_patients_and_sites_whole(tmp_path, by_site):
    members = members_of(
        tmp_path, [[f"s{n}", f"p{n // 2}", "ab"[n // 2 % 4 == 0], f"h{n // 16}", ""] for n in range(160)]
    )
    folds = make_folds(members, 5, 0.15, 0, tmp_path, by_site=by_site)
    assert sorted(row for fold in folds for row in fold.test) == list(range(160))
    for fold in folds:
        parts = [{members[row].patient for row in rows} for rows in (fold.training, fold.validation, fold.test)]
        assert sum(map(len, parts)) == len(set.union(*parts)) == 80
        assert sum(members[row].row.label == "b" for row in fold.test) == 8
        if by_site:
            assert {members[row].row.site for row in fold.test}.isdisjoint(
                members[row].row.site for row in fold.training
            )


def test_a_patient_on_both_sides_of_a_split_is_named(tmp_path):
    members = members_of(tmp_path, [["s1", "P1", "a", "", "Train"], ["s2", "p1", "a", "", "test"]], split="part")
    with pytest.raises(CohortError, match=r"P1/p1: row 2 \(s1\) in train and row 3 \(s2\) in test"):
        given_fold(members, 0.15, 0, tmp_path)


def test_a_stray_nul_leaves_accents_as_they_are(tmp_path):
    (table := tmp_path / "labels.csv").write_bytes("slide,label\nMüller,bénin\0\n".encode())
    assert [(row.slide, row.label) for row in read_labels(table, TableSettings()).rows] == [("Müller", "bénin")]


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1250", ("zhoubný nádor", "žádný nález, běžná tkáň")),
        ("cp1250", ("nowotwór złośliwy", "węzeł prawidłowy")),
        ("cp1254", ("kötü huylu tümör", "sağl\u0131kl\u0131 doku, değişiklik yok")),
        ("cp1253", ("κακοήθης όγκος", "φυσιολογικός ιστός")),
        ("cp949", ("악성 종양", "정상 조직")),
        ("big5", ("惡性腫瘤", "正常組織")),
    ],
)
def test_a_table_in_a_national_code_page_keeps_its_letters(tmp_path, encoding, labels):
    text = "slide;label\n" + "".join(f"s{n};{labels[n % 2]}\n" for n in range(12))
    (table := tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert {row.label for row in read_labels(table, TableSettings()).rows} == set(labels)


def table_with(tmp_path, title, cell):
    rows = [(f"s{n}", cell(n), "AB"[n // 2 % 2]) for n in range(40)]
    return write_table(tmp_path / "t.csv", [("slide", title, "label"), *rows])


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        *((title, str) for title in ("Patient code", "Pat.-Nr.", "Patienten-ID", "bcr_patient_barcode", "Donor")),
        ("Kennung", lambda n: f"K{n // 3:03}"),
        ("who", lambda n: n // 2),
    ],
)
def test_a_patient_column_with_another_title_is_named(tmp_path, title, cell):
    table = table_with(tmp_path, title, cell)
    with pytest.raises(CohortError, match=f'--patient-column "{title}".*--patient-column "slide"'):
        read_labels(table, TableSettings())
    assert read_labels(table, TableSettings(patient_column=title)).rows[5].patient == str(cell(5))
    assert read_labels(table, TableSettings(patient_column="slide")).rows[5].patient == "s5"


@pytest.mark.parametrize(
    ("title", "cell"),
    [("Patient age", lambda n: 50 + n % 13), ("scanner", lambda n: f"S{n % 3}"), ("block", lambda n: f"B{n}")],
)
def test_other_columns_are_not_taken_for_patients(tmp_path, title, cell):
    assert not read_labels(table_with(tmp_path, title, cell), TableSettings()).rows[0].patient


def test_tcga_barcodes_name_their_patients(tmp_path):
    rows = [("TCGA-CS-4938-01Z-00-DX1.svs", "A"), ("TCGA-CS-4938-01Z-00-DX2.svs", "A")]
    table = write_table(tmp_path / "t.csv", [("slide", "label"), *rows])
    assert {row.patient for row in read_labels(table, TableSettings()).rows} == {"TCGA-CS-4938"}


def test_a_workbook_that_would_take_minutes_is_refused_before_it_is_parsed(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b"<c><v>1</v></c>" * 1_000_001)
    with pytest.raises(CohortError, match=r"1,000,000 cells allowed in a workbook.*CSV"):
        read_labels(tmp_path / "a.xlsx", TableSettings())
