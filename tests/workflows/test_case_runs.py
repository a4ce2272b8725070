"""`analyse --cases` on real crops, with the masks of their pathologists as the truth."""

import shutil
from dataclasses import replace

import pytest

import napari_mvh
from benchmarks.pcam_cohort import MPP
from benchmarks.real_crops import largest_deposit_px, mask_of
from napari_mvh.results.areas import totals
from napari_mvh.results.review import Review
from napari_mvh.results.store.result_store import ResultStore
from tests.helpers import read_rows, run_cli, write_review, write_table


def test_cases_through_failures_reviews_and_notes(data, tmp_path, capsys):
    crop = next((data / "camelyon16/slides").glob("*10678*"))
    slides, out = tmp_path / "slides", tmp_path / "out"
    for name in ("007/a.tif", "007/copy of a.tif", "=8/b.tif"):
        (slides / name).parent.mkdir(exist_ok=True, parents=True)
        shutil.copy(crop, slides / name)
    (slides / "=8/cut.tif").write_bytes(crop.read_bytes()[:900])

    def cases(*inputs):
        status = run_cli("analyse", *inputs, "--out", out, "--cases", "folders", "--workers", 0)
        return status, {row["case"]: row for row in read_rows(out / "cases.csv")}

    status, rows = cases(slides)
    columns = ("slides", "status", "stage", "positive_nodes")
    assert (status, [[row[name] for name in columns] for row in rows.values()]) == (
        1,
        [["2", "complete", "pN1mi", "1"], ["2", "partial", "", ""]],
    )
    assert list(rows) == ["007", "'=8"]
    assert "007/copy of a is a copy of 007/a, and counts once" in rows["007"]["warnings"]
    truth_mm = largest_deposit_px(mask_of(crop)) * MPP / 1000
    assert float(rows["007"]["largest_deposit_mm"]) == pytest.approx(truth_mm, rel=0.15)
    assert "Case 007: pN1mi" in capsys.readouterr().err
    assert "not yet checked: micrometastasis" in (out / "007/a/report.html").read_text(encoding="utf-8")

    for name in ("007/a", "007/copy of a"):
        analysis = (store := ResultStore(out / name)).latest()
        review = Review(tuple(replace(roi, state="rejected") for roi in analysis.rois()), slide_key=analysis.slide_key)
        assert review.rois(analysis) == list(review.kept)
        write_review(store.folder, review)
    saved_again = rows["007"] | {"case": "7", "Comment": "see IHC"}
    write_table(out / "cases.csv", [saved_again.keys(), saved_again.values()])
    status, rows = cases(slides / "=8/b.tif")
    assert (rows["007"]["stage"], rows["007"]["model_stage"]) == ("pN0", "pN1mi")
    assert [read_rows(copy) for copy in out.glob("cases-*.csv")] == [[saved_again]]
    assert (status, rows["'=8"]["stage"]) == (0, "")
    assert "cut failed" in rows["'=8"]["warnings"]

    imported = replace(analysis.rois()[0], class_name="Tumor", source="person")
    (with_import,), (without,) = totals([*analysis.rois(), imported], analysis), totals(analysis.rois(), analysis)
    assert with_import.area_mm2 == pytest.approx(without.area_mm2)


def test_a_model_without_size_rules_gives_no_stage(clear_slide, tmp_path):
    napari_mvh.analyse_many(clear_slide, tmp_path, "phantom", workers=0, cases="{case}")
    (row,) = read_rows(tmp_path / "cases.csv")
    assert (row["case"], row["status"], "stage" in row) == ("clear", "complete", False)


def test_the_table_of_cases_is_not_written_over(clear_slide, tmp_path):
    table = write_table(tmp_path / "cases.csv", [("slide", "case"), ("clear", "1")])
    assert run_cli("analyse", clear_slide, "--out", tmp_path, "--cases", table) == 2
    assert read_rows(table) == [{"slide": "clear", "case": "1"}]
