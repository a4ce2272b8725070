"""Tables, outlines and other tools' features as labs have them, through the command line."""

from collections import Counter
from pathlib import Path

import pytest

from tests.awkward.inputs import CASES
from tests.helpers import HERE, exported, read_json, read_rows, run_cli
from tests.training.shortcuts import no_charts  # noqa: F401

QUICKLY = ("--method", "mean", "--folds", 2, "--set", "epochs=2", "--set", "tile_steps=50", "--out", "model")


def train(labels, *flags, features="features"):
    return run_cli("train", features, "--labels", labels, *QUICKLY, *flags)


def analyse(*inputs):
    return run_cli("analyse", *inputs, "--out", "results", *HERE)


def evaluate(*flags, results="results", labels="labels.csv"):
    return run_cli("evaluate", results, "--labels", labels, *flags)


def predictions():
    return read_rows(Path("model/predictions.csv"))


def test_a_merged_cell_holds_for_all_its_rows(case):
    case("merged_patient_cells")
    assert train("labels.xlsx") == 0
    assert len({(row["patient"], row["fold"]) for row in predictions()}) == 24
    assert len(predictions()) == 72


@pytest.mark.parametrize(
    ("name", "table", "flags", "status", "said"),
    [
        ("blank_patient_cells", "labels.xlsx", (), 1, "cell A3 (row 3, 'patient') is blank"),
        ("placeholder_labels", "labels.csv", (), 1, "cell B28 (row 28, 'label') holds the ditto mark"),
    ],
)
def test_what_is_ambiguous_is_refused_by_name(case, capsys, name, table, flags, status, said):
    case(name)
    assert train(table, *flags) == status
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "table", "labels", "said"),
    [
        ("numbers_as_labels", "labels.csv", {"0": 12, "1": 12}, "0 = 0.0"),
        ("active_sheet", "labels.xlsx", {"LUAD": 12, "LUSC": 12}, "sheet 'Final'"),
        ("slash_in_accession", "labels.csv", {"LUAD": 11, "LUSC": 12}, "Rows with no file (1): row 2 (H23/1)"),
        ("numpy_in_pt", "labels.csv", {"LUAD": 12, "LUSC": 12}, ""),
    ],
)
def test_each_slide_is_trained_on_under_its_own_label(case, capsys, name, table, labels, said):
    case(name)
    assert train(table) == 0
    assert Counter(row["label"] for row in predictions()) == labels
    assert said in capsys.readouterr().err


def test_each_row_finds_the_result_of_its_own_slide(case):
    case("patient_folders")
    assert (analyse("P1"), analyse("P2"), evaluate()) == (0, 0, 0)
    assert read_json(Path("results/metrics.json"))["confusion"] == [[1, 0], [0, 1]]


def test_new_patients_are_not_taken_for_seen_by_a_file_name_that_all_share(case, capsys):
    case("unseen_patients")
    train("train.csv", features="train")
    for part, evaluated in (("test", 8), ("train", 0)):
        capsys.readouterr()
        run_cli("analyse", part, "--model", "model/model.mvh", "--out", f"{part}-results", *HERE)
        evaluate(results=f"{part}-results", labels=f"{part}.csv")
        assert read_json(Path(f"{part}-results/metrics.json"))["slides"] == evaluated
        assert ("learned from this slide" in capsys.readouterr().err) == (part == "train")


def test_one_file_of_outlines_is_not_used_for_two_slides(case, capsys):
    case("one_outline_two_slides")
    analyse("slides")
    assert evaluate("--annotations", "outlines") == 1
    assert "001.geojson: could be the outlines of any of north/001, south/001" in capsys.readouterr().err
    assert evaluate("--annotations", "plain") == 0
    assert read_json(Path("results/metrics.json"))["tile_auc"] > 0.95


def test_only_the_lesion_counts_as_lesion(case, capsys):
    folder = case("qupath_tiles")
    analyse("node.tif")

    def figures(outlines):
        assert evaluate("--annotations", outlines) == 0
        return [read_json(Path("results/metrics.json"))[name] for name in ("tile_auc", "froc")]

    plain = figures("plain")
    assert plain == pytest.approx([0.97, 1], abs=0.03)
    assert "Ignored" not in capsys.readouterr().err
    for name, said in {
        "qupath_tiles": "QuPath's 8 tiles",
        "qupath_cells": "QuPath's 260 cells",
        "qupath_tma_core": "QuPath's 1 TMA core",
        "region_class": "taken as lesion: unclassified (1); cut out: none; ignored: Region* (1)",
        "stroma_class": "ignored: Stroma (1)",
        "derived_class": "taken as lesion: Tumor (1), Tumor: Invasive (1)",
    }.items():
        CASES[name](folder)
        assert figures("outlines") == plain
        assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "file", "classes"),
    [
        ("child_objects", "node.geojson", ["Region*", "Tumor"]),
        ("packed_geojson", "node.geojson.gz", ["Tumor"]),
        ("packed_geojson", "node.zip", ["Tumor"]),
        ("class_elsewhere", "label.geojson", ["Tumor", "Stroma"]),
        ("class_elsewhere", "group.geojson", ["Tumor", "Stroma"]),
        ("imagescope_strokes", "node.xml", ["Tumor"]),
        ("halo", "node.annotations", ["Tumor"]),
        ("digital_slide_archive", "node.json", ["Tumor"]),
    ],
)
def test_every_outline_is_read_with_its_class_and_area(case, name, file, classes):
    case(name)
    assert run_cli("convert", file, "out.csv", "--mpp", 1) == 0
    rows = read_rows(Path("out.csv"))
    assert [row["class"] for row in rows] == classes
    assert float(rows[classes.index("Tumor")]["area_um2"]) == pytest.approx(125_500, rel=2e-3)


def test_two_targets_are_both_trained(case):
    case("two_targets")
    assert train("labels.csv", "--target", "subtype", "--target=grade") == 0
    assert sorted(path.parent.name for path in Path("model").glob("*/model.mvh")) == ["grade", "subtype"]


def test_hamamatsus_outlines_ask_for_the_offsets_that_the_slide_lacks(case, capsys):
    case("ndpa")
    assert run_cli("convert", "node.ndpi.ndpa", "out.csv", "--mpp", 1, "--slide", "node.tif") == 1
    assert "is Hamamatsu's NDPA, whose places need the offsets" in capsys.readouterr().err


def test_stamps_slits_do_not_break_a_lesion_up(case):
    case("stamp_gaps")
    train("labels.csv", "--mpp", 0.5026)
    analyse("features/S01.h5", "--model", "model/model.mvh", "--mpp", 0.5026)
    ((lesion, _),) = exported(Path("results/S01/rois.geojson"))
    assert lesion.equals(lesion.envelope)
    assert lesion.area == pytest.approx((12 * 256 / 0.5026) ** 2, rel=5e-3)
