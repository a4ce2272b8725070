"""The shipped model on a whole real node that it never trained on, and on crops with pathologists' masks."""

import json

import pytest
import shapely
from shapely.geometry import shape

import napari_mvh
from benchmarks import real_crops
from tests.helpers import read_json

DEPOSIT = shapely.box(1830, 3145, 1930, 3350)
"""The cytokeratin stain of another level confirms it."""


@pytest.mark.slow
def test_a_small_deposit_is_among_a_few_findings_in_its_node(data, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no downloads"))
    analysis = napari_mvh.analyse(data / "atlas/nodes/occult-he.tif", out=tmp_path)
    rois, nodes = (json.loads((tmp_path / f"{name}.geojson").read_bytes())["features"] for name in ("rois", "nodes"))
    on_the_deposit = [roi for roi in rois if shape(roi["geometry"]).intersects(DEPOSIT)]
    assert len(rois) <= 5
    assert on_the_deposit[0]["properties"]["name"].endswith("node 1")
    assert analysis.prediction == "tumour" or analysis.uncertain
    assert [shape(node["geometry"]).contains(DEPOSIT) for node in nodes] == [True]
    result = read_json(tmp_path / "result.json")
    assert (result["nodes"], result["stain"], result["out_of_scope"]) == (1, "H&E", [])


@pytest.mark.usefixtures("data")
def test_its_outlines_follow_the_pathologists_and_its_verdicts_follow_the_outlines():
    crops = real_crops.crops("choosing")
    truths, analyses = list(map(real_crops.mask_of, crops)), list(map(napari_mvh.analyse, crops))
    found = [real_crops.pixels_in([roi.outline for roi in each.rois()], truths[0].shape) for each in analyses]
    assert real_crops.dice(truths, found) > 0.82
    assert all(each.uncertain or (each.prediction == "tumour") == bool(each.rois()) for each in analyses)
