"""Cases of real H&E and cytokeratin slides, in a batch."""

from dataclasses import replace

import pytest

import napari_mvh
from napari_mvh.cohorts.stains import Stain
from napari_mvh.models.catalogue import find_model
from napari_mvh.progress import finish
from napari_mvh.regions.formats.any_format import read_annotations
from napari_mvh.results.review import Review
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.results.store.result_store import ResultStore
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.reduced import picture_of
from napari_mvh.workflows.worklist.entry import Entry, edit_review
from napari_mvh.workflows.worklist.fine_tune import fine_tune
from tests.helpers import HERE, read_json, read_rows, run_cli, write_review, write_table, write_tiff

CYTOKERATIN_CROP = (1700, 3900, 2724, 4924)


def write_stained(data, folder, he=(), cytokeratin=()):
    """Write copies of an H&E crop with a micrometastasis, and of a cytokeratin crop with a cluster."""
    folder.mkdir(parents=True, exist_ok=True)
    with open_slide(data / "atlas/nodes/occult-cytokeratin.tif") as slide:
        stained = write_tiff(folder / "crop.tif", picture_of(slide, CYTOKERATIN_CROP, 1024)[0], slide.mpp)
    contents = dict.fromkeys(he, next((data / "camelyon16/slides").glob("*10678*")).read_bytes())
    contents |= dict.fromkeys(cytokeratin, stained.read_bytes())
    stained.unlink()
    for number, (name, content) in enumerate(contents.items()):
        (folder / f"{name}.tif").write_bytes(content + bytes(number))  # Exact copies would be one slide.
    return folder


def models_in(out):
    return {row["slide"]: row["model"] for row in read_rows(out / "summary.csv")}


@pytest.mark.slow
def test_each_slide_gets_the_model_for_its_stain(data, tmp_path, capsys):
    he = ["H1_A1_L1_HE", "H1_A1_L2_HE", "H2_A1_CK"]
    slides, out = write_stained(data, tmp_path / "slides", he, ["H1_A1_panCK", "H3_A1_CK20", "H3_A2"]), tmp_path / "out"
    assert run_cli("analyse", slides, "--out", out, "--cases", "{case}_*", *HERE) == 0
    assert [name for name, model in models_in(out).items() if model != "lymph-node"] == ["H1_A1_panCK"]
    assert "H1_A1_L1_HE + H1_A1_L2_HE + H1_A1_panCK (A1)" in " ".join(capsys.readouterr().err.split())
    columns = ("stage", "ajcc_category", "positive_nodes", "examined_nodes")
    first, initialled, unknown = read_rows(out / "cases.csv")
    assert [[row[name] for name in columns] for row in (first, initialled)] == [["pN1mi", "pN1mi", "1", "1"]] * 2
    assert (unknown["stage"], "H3_A2 is not H&E" in unknown["warnings"]) == ("", True)

    assert run_cli("analyse", slides, "--out", out, *HERE) == 0
    printed = capsys.readouterr()
    assert "6 of 6 were done already" in printed.err
    assert "H1_A1_panCK\tcomplete\ttumour\tno probability" in printed.out

    labels = write_table(tmp_path / "labels.csv", [("slide", "label"), *((n, "tumour") for n in [*he, "H1_A1_panCK"])])
    assert run_cli("evaluate", out, "--labels", labels, "--out", tmp_path / "test") == 0
    metrics = read_json(tmp_path / "test/metrics.json")
    assert (metrics["slides"], "H1_A1_panCK" in str(metrics["warnings"])) == (3, True)

    rows = [(name, name[:2], "AE1/AE3" * name.startswith("H3")) for name in models_in(out)]
    table = write_table(tmp_path / "table.csv", [("slide", "case", "stain"), *rows])
    key = ResultStore(out / "H3_A1_CK20").latest().slide_key
    write_review(out / "H3_A1_CK20", Review(slide_key=key).remarking(stain=Stain.OTHER))
    napari_mvh.analyse_many(slides / "H3_A1_CK20.tif", out, cases=table, workers=0)
    assert "H3_A2 counts as cytokeratin, but was analysed as H&E" in read_rows(out / "cases.csv")[2]["warnings"]
    napari_mvh.analyse_many(slides, out, workers=0)
    assert [name for name, model in models_in(out).items() if model != "lymph-node"] == ["H1_A1_panCK", "H3_A2"]
    assert tmp_path.name not in (out / "cases.json").read_text(encoding="utf-8")


def test_to_choose_the_cytokeratin_model_says_what_unnamed_slides_are(data, tmp_path):
    slides, out = write_stained(data, tmp_path / "slides", cytokeratin=["H1_a", "H2_a"]), tmp_path / "out"
    for name in ("H1_a", "H2_a"):
        napari_mvh.analyse_many(slides / f"{name}.tif", out, "cytokeratin", cases="{case}_*", workers=0)
    assert [row["status"] for row in read_rows(out / "cases.csv")] == ["complete"] * 2
    napari_mvh.analyse_many(slides, out, workers=0)
    assert set(models_in(out).values()) == {"cytokeratin"}


@pytest.mark.slow
def test_a_slide_that_is_far_too_coarse_leaves_its_case_without_a_stage(data, tmp_path):
    slides = write_stained(data, tmp_path / "slides", ["H1_A1"])
    with open_slide(data / "camelyon16/tumor_001-overview.tif") as overview:
        x, y = read_annotations(data / "camelyon16/tumor_001-overview.geojson")[0].outline.centroid.coords[0]
        write_tiff(
            slides / "H1_A2.tif", picture_of(overview, (x - 128, y - 128, x + 128, y + 128), 300)[0], overview.mpp
        )
    napari_mvh.analyse_many(slides, tmp_path / "out", cases="{case}_*", workers=0)
    (row,) = read_rows(tmp_path / "out/cases.csv")
    assert (row["status"], row["stage"], row["ajcc_category"], row["examined_nodes"]) == ("partial", "", "", "")
    assert "H1_A2 could not be judged by the model (wrong scale" in row["warnings"]


def test_fine_tuning_leaves_out_reviewed_cytokeratin_slides(data, tmp_path):
    names = ["a_CK", "b_CK", "c_CK"]
    slides, out = write_stained(data, tmp_path / "slides", cytokeratin=names), tmp_path / "out"
    napari_mvh.analyse_many(slides, out, cases="{case}_*", workers=0)

    def accept(review, analysis):
        rois = review.rois(analysis)
        return review.changing(rois, [replace(roi, state="accepted") for roi in rois]).finishing(analysis, "A")

    cases = {name: [edit_review(Entry(name, slides / f"{name}.tif", out / name), accept)[0]] for name in names}
    assert all(entry.as_read.is_reviewed and entry.as_read.accepted_mm for (entry,) in cases.values())
    with pytest.raises(napari_mvh.MvhError, match="and has 0"):
        finish(fine_tune(cases, find_model("lymph-node"), AnalysisSettings()))
