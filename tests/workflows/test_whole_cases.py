"""A case accounts for each of its files, and each slide is read at its own pixel size."""

import shutil
from pathlib import Path

import pytest
import shapely

import napari_mvh
from napari_mvh.cohorts.cases import group
from napari_mvh.progress import finish
from napari_mvh.regions.formats.geojson import read_geojson
from napari_mvh.regions.roi import Roi
from napari_mvh.results.cases.grouping import cases_of, describe_joined
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.slides.phantom import draw_phantom
from napari_mvh.workflows.worklist.entry import Entry, edit_review
from napari_mvh.workflows.worklist.exchange import export_rois
from napari_mvh.workflows.worklist.grouping import group_listing
from napari_mvh.workflows.worklist.listing import list_folder
from tests.helpers import read_json, read_rows, write_table, write_tiff
from tests.workflows.faults import write_slides

SMALL = (256, 192)


def analyse(inputs, out, **options):
    napari_mvh.analyse_many(inputs, out, "phantom", workers=0, **options)
    return {row["case"]: row for row in read_rows(out / "cases.csv")} if (out / "cases.csv").exists() else None


@pytest.mark.parametrize("rule", ["folders", "{case}_*"])
def test_a_file_that_was_not_analysed_keeps_its_case_from_being_complete(tmp_path, rule):
    slides = write_slides(tmp_path / "slides", [f"P{n}/P{n}_A1.tif" for n in range(5)], SMALL)
    for name in ("P0/P0_A2.tif.part", "P1/P1_A2.zip", "P2/P2_A2.svs.crdownload", "P3/P3_A1.zip", "P3/notes.txt"):
        (slides / name).write_bytes(b"unfinished")
    (slides / "P4/A2").mkdir()
    (slides / "P4/A2/Slidedat.ini").touch()
    rows = analyse(slides, tmp_path / "out", cases=rule)
    assert [row["status"] for row in rows.values()] == ["partial", "partial", "partial", "complete", "partial"]
    assert "P1_A2.zip has no result" in rows["P1"]["warnings"]
    listing = finish(list_folder(slides))
    in_window = cases_of(group_listing(listing, rule), [entry.as_read for entry in listing.entries])
    assert [len(case.slides) for case in in_window] == [2, 2, 2, 1, 2]


def test_a_late_slide_joins_its_case_without_the_rule_being_given_again(tmp_path):
    slides, out = write_slides(tmp_path / "slides", ["H1_A1.tif", "H1_A2.tif", "H2_A1.tif"], SMALL), tmp_path / "out"
    rows = analyse([slides / "H1_A1.tif", slides / "H2_A1.tif"], out, cases="{case}_*")
    assert [row["status"] for row in rows.values()] == ["partial", "complete"]
    row = analyse(slides / "H1_A2.tif", out)["H1"]
    assert (row["status"], row["slide_names"]) == ("complete", "H1_A1; H1_A2")


def test_a_slide_that_is_renamed_to_another_patient_is_in_one_case(tmp_path):
    slides, out = write_slides(tmp_path / "slides", ["H71_A1.tif", "H71_A2.tif", "H17_A1.tif"], SMALL), tmp_path / "out"
    analyse(slides, out, cases="{case}_*")
    (slides / "H71_A2.tif").rename(slides / "H17_A2.tif")
    rows = analyse(slides, out)
    assert [row["slide_names"] for row in rows.values()] == ["H17_A1; H17_A2", "H71_A1"]
    assert [row["slide"] for row in read_rows(out / "summary.csv")] == ["H17_A1", "H17_A2", "H71_A1"]
    assert read_json(out / "H17_A2/result.json")["slide"]["name"] == "H17_A2.tif"
    (slides / "H17_A1.tif").unlink()
    assert "H17_A1: Its file has been moved or deleted" in analyse(slides, out)["H17"]["warnings"]


def test_a_slide_that_is_scanned_again_into_a_new_folder_of_the_same_name_replaces_its_result(tmp_path):
    slides, out = write_slides(tmp_path / "slides", ["H1_A1.tif"], SMALL), tmp_path / "out"
    analyse(slides, out, cases="{case}_*")
    slides.rename(tmp_path / "old")
    assert analyse(write_slides(slides, ["H1_A1.tif"], (320, 192)), out)["H1"]["slide_names"] == "H1_A1"


def test_stray_spaces_and_dashes_make_no_second_case():
    names = ["H23-17_A1", "H23-17 _A2", "h23–17_A3", "H23- 17_A4", "H23-1_A1"]
    grouping = group({name: Path(f"/{name}.svs") for name in names}, "{case}_*")
    assert grouping.cases == {"H23-17": names[:4], "H23-1": names[4:]}


@pytest.mark.parametrize(
    ("title", "cells", "joined"),
    [
        ("Lymph node", ["sentinel", "sentinel", "axillary"], False),
        ("Lymph node", ["yes"] * 3, False),
        ("Lymph node", ["1", "1", "2"], False),
        ("node", ["y", "y", "n"], False),
        ("node", ["1", "1", "0"], False),
        ("node", ["Level 1", "Level 1", "Level 2"], False),
        ("Lymph node", ["SLN1", "SLN 1", "SLN2"], True),
        ("node", ["1", "1", "2"], True),
        ("node", ["A", "A", ""], True),
        ("Node ID", ["sentinel", "sentinel", "other"], True),
    ],
)
def test_only_a_column_of_node_ids_joins_slides(tmp_path, title, cells, joined):
    names = ["A1", "A2", "A3"]
    table = write_table(tmp_path / "t.csv", [("slide", "case", title), *zip(names, ["H1"] * 3, cells, strict=True)])
    grouping = group({name: tmp_path / f"{name}.svs" for name in names}, str(table))
    (case,) = cases_of(grouping, [SlideReading(name, "missing") for name in names])
    assert [text.startswith("A1 + A2 (") for text in describe_joined(case)] == [True] * joined
    assert ("joins no slides" in str(grouping.warnings)) != joined


def test_a_pixel_size_for_many_slides_serves_only_those_that_state_none(tmp_path):
    (slides := tmp_path / "slides").mkdir()
    for seed, (name, mpp) in enumerate({"stated": 0.5, "unstated": None}.items()):
        write_tiff(slides / f"{name}.tif", draw_phantom(seed, *SMALL, [], fill=True).pixels, mpp)

    def sizes(inputs, out="out", **options):
        analyse(inputs, tmp_path / out, **options)
        return [read_json(file)["slide"]["pixel_um"][0] for file in sorted(tmp_path.glob(f"{out}/*/result.json"))]

    assert sizes(slides, mpp=0.4) == [0.5, 0.4]
    written = [file.stat().st_mtime_ns for file in tmp_path.glob("out/*/result.json")]
    assert sizes([slides / "stated.tif", slides / "unstated.tif"], mpp=0.4) == [0.5, 0.4]
    assert [file.stat().st_mtime_ns for file in tmp_path.glob("out/*/result.json")] == written
    assert sizes(slides / "stated.tif", mpp=0.6) == [0.6, 0.4]
    (slides / "list.csv").write_text("wsi;mpp\nstated.tif;0,45\nunstated.tif;\n")
    assert sizes(slides / "list.csv", "listed", mpp=0.3) == [0.45, 0.3]
    napari_mvh.embed(slides / "list.csv", tmp_path / "features", model="phantom", mpp=0.3, workers=0)
    embedded = [napari_mvh.analyse(tmp_path / f"features/{name}.h5", "phantom") for name in ("stated", "unstated")]
    assert [analysis.layout.pixel_um[0] for analysis in embedded] == [0.45, 0.3]
    (slides / "list.csv").write_text("wsi,mpp\nstated.tif,40x\n")
    with pytest.raises(napari_mvh.MvhError, match=r"'40x'\. Give microns per pixel"):
        sizes(slides / "list.csv")


def test_a_failed_slides_files_hold_its_name_and_not_its_folder(tmp_path):
    (folder := tmp_path / "Jane Doe").mkdir()
    (folder / "a.svs").write_bytes(b"II*\0 cut short")
    analyse(folder, tmp_path / "out", cases="{case}")
    shared = [file for file in (tmp_path / "out").rglob("*") if file.suffix in (".csv", ".json", ".html")]
    assert [file.name for file in shared if "Jane Doe" in file.read_text(encoding="utf-8")] == []
    assert read_json(tmp_path / "out/a/result.json")["error"].startswith("a.svs: ")


def test_what_was_drawn_on_a_slide_without_a_result_is_measured_and_exported(clear_slide, tmp_path):
    drawn = Roi(shapely.box(0, 0, 600, 800), "tumour", state="accepted")
    entry = Entry("a", Path(shutil.copy(clear_slide, tmp_path / "a.tif")))
    entry, _ = edit_review(entry, lambda review, _: review.changing([], [drawn]))
    finish(export_rois([entry], {}, tmp_path / "export", from_scanned_area=True))
    assert (entry.as_read.accepted_mm, read_geojson(tmp_path / "export/a.geojson")[0].outline.area) == (0.5, 480_000)
