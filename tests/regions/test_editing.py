"""Strokes on outlines, and ROIs that went to QuPath and back."""

import json
import uuid
from dataclasses import replace

import pytest
import shapely

from napari_mvh.regions import editing
from napari_mvh.regions.formats.geojson import read_geojson, write_geojson
from napari_mvh.regions.returning import take_back
from napari_mvh.regions.roi import Roi
from napari_mvh.results.review import Review
from tests.helpers import read_json, read_review, write_review

LEFT = Roi(shapely.box(0, 0, 100, 100), "tumour", 0.9, "model", comment="capsule")
RIGHT = Roi(shapely.box(300, 0, 400, 100), "tumour", 0.8, "model")
WRONG = Roi(shapely.box(0, 300, 100, 400), "tumour", 0.7, "model", state="rejected")
ROIS = [LEFT, RIGHT, WRONG]


def line(*points):
    return shapely.LineString(points)


def test_a_merge_bridges_the_gap_and_adds_no_loose_ends():
    removed, (joined,) = editing.merged(ROIS, line((-200, 50), (600, 50)), 2)
    assert (removed, joined.comment, joined.outline.geom_type) == ([LEFT, RIGHT], "capsule", "Polygon")
    assert (joined.outline.bounds, joined.outline.area) == ((0, 0, 400, 100), pytest.approx(20_800, abs=60))
    assert editing.merged([LEFT, replace(RIGHT, class_name="stroma")], line((50, 50), (350, 50)), 2) == ((), ())


def test_a_cut_must_go_right_across_and_spares_what_is_rejected():
    assert editing.split(ROIS, line((30, -10), (30, 60))) == ([], [])
    removed, pieces = editing.split(ROIS, line((30, -10), (30, 500)))
    assert (removed, [piece.outline.area for piece in pieces]) == ([LEFT], [6950, 2950])
    assert ([piece.id == LEFT.id for piece in pieces], {piece.state for piece in pieces}) == ([True, False], {"open"})


def test_the_eraser_makes_holes_and_can_take_all():
    _, (holed,) = editing.erased(ROIS, shapely.Point(50, 50), 10)
    assert (len(holed.outline.interiors), holed.outline.area) == (1, pytest.approx(10_000 - 314, abs=10))
    assert editing.erased(ROIS, shapely.Point(50, 50), 80) == ([LEFT], [])


def test_the_brush_leaves_other_classes_alone():
    removed, (new,) = editing.painted(ROIS, Roi(line((50, 50), (200, 50)).buffer(5), "stroma"))
    assert (removed, new.class_name) == ([], "stroma")


def as_qupath_saves(features, *, keeps_metadata):
    """It reverses rings as it likes, and release 0.4 drops an annotation's metadata."""
    for feature in features:
        feature["geometry"]["coordinates"] = [ring[::-1] for ring in feature["geometry"]["coordinates"]]
        if not keeps_metadata:
            feature["properties"].pop("metadata", None)
    return json.dumps({"type": "FeatureCollection", "features": features})


@pytest.fixture(params=[True, False], ids=["0.5", "0.4"])
def round_trip(request, tmp_path):
    def through_qupath(edit, ours=ROIS, withdrawn=()):
        file = tmp_path / "a.geojson"
        write_geojson(file, ROIS, (0.5, 0.5), (1000, 2000))
        features = read_json(file)["features"]
        edit(features)
        file.write_text(as_qupath_saves(features, keeps_metadata=request.param))
        return take_back(ours, read_geojson(file, (1000, 2000)), withdrawn)

    return through_qupath


def test_an_untouched_file_changes_nothing(round_trip):
    returned = round_trip(lambda _: None)
    assert (returned.added, returned.unchanged, returned.missing) == ([], 3, [])


@pytest.mark.parametrize("name", ["tumour", "Stroma"])
def test_a_rejected_roi_that_was_reclassified_stays_so(round_trip, name):
    def reclassify(features):
        features[2]["properties"]["classification"]["name"] = name

    returned = round_trip(reclassify)
    assert (returned.removed, [(r.class_name, r.state) for r in returned.added]) == ([WRONG], [(name, "accepted")])
    assert round_trip(reclassify, [LEFT, RIGHT, *returned.added]).added == []


def test_moved_drawn_and_deleted_rois_come_back_once(round_trip, tmp_path):
    def edit(features, by=500):
        features[0]["geometry"]["coordinates"] = [[[x + by, y] for x, y in features[0]["geometry"]["coordinates"][0]]]
        ring = [[0, by], [9, by], [9, by + 9], [0, by]]
        features[1] = {
            "id": str(uuid.UUID(int=7)),
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": {},
        }

    first = round_trip(edit)
    assert (first.removed, first.new, first.missing) == ([LEFT], 1, [RIGHT])
    assert (first.added[0].outline.bounds, first.added[0].comment) == ((500, 0, 600, 100), "capsule")
    review = Review(tuple(ROIS)).changing(*(lambda r: (r.removed, r.added))(first.rejecting_the_missing()))
    ours = read_review(write_review(tmp_path, review)).kept
    assert round_trip(edit, ours).added == []
    moved_again = round_trip(lambda features: edit(features, 900), ours)
    assert (len(moved_again.removed), moved_again.new, moved_again.missing) == (2, 0, [])


def test_what_was_decided_here_since_the_export_stays(tmp_path):
    write_geojson(tmp_path / "a.geojson", [replace(LEFT, state="accepted"), RIGHT])
    returned = take_back([replace(LEFT, state="rejected")], read_geojson(tmp_path / "a.geojson"), withdrawn=[RIGHT])
    assert (returned.added, returned.unchanged, returned.overruled) == ([], 1, 1)


def test_another_persons_outline_of_the_same_lesion_is_added():
    theirs = Roi(shapely.box(10, 10, 120, 100), "tumour")
    returned = take_back(ROIS, [theirs])
    assert (returned.removed, returned.added, returned.missing) == ([], [replace(theirs, state="accepted")], [])


def test_a_click_means_the_nearest_line_or_else_the_smallest_outline_around_it():
    node, nest = Roi(shapely.box(0, 0, 100, 100)), Roi(shapely.box(3, 20, 40, 60))
    arrow = Roi(shapely.Point(30, 40), tail=(200, 0))
    clicks = [(10, 30), (80, 80), (1, 30), (150, 42), (150, 50)]
    assert [editing.roi_at([node, nest, arrow], shapely.Point(xy), 4) for xy in clicks] == [
        nest,
        node,
        node,
        arrow,
        None,
    ]


def test_each_node_has_its_own_count():
    review = Review()
    for x in (10, 30, 510, 50, 530, 511, 529, 600):
        review = review.changing(*editing.counted(review.kept, shapely.Point(x, 0), 4, lambda mark: mark.x > 500))
    assert [shapely.get_coordinates(roi.outline)[:, 0].tolist() for roi in review.kept] == [[10, 30, 50], [600]]
