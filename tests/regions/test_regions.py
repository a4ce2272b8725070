import math
import uuid

import numpy as np
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from napari_mvh.regions.formats.geojson import read_geojson, write_geojson
from napari_mvh.regions.from_scores import find_tile_regions, outline
from napari_mvh.regions.polygons import clean, from_path, to_path
from napari_mvh.regions.roi import Roi
from tests.helpers import read_json

seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(arrays(bool, (7, 7), fill=st.nothing()))
def test_outlines_are_exactly_their_tiles_also_through_an_editor(mask):
    cells = np.mgrid[:7, :7].reshape(2, -1).T[:, ::-1]
    patches = find_tile_regions(cells, mask.ravel().astype(float), 0.5)
    assert sorted(row for patch in patches for row in patch.rows) == np.flatnonzero(mask).tolist()
    for patch in patches:
        border = outline(cells[patch.rows] * 10, (10, 10), None)
        assert border.is_valid
        assert border.area == 100 * len(patch.rows)
        assert shapely.contains_xy(border, cells[patch.rows] * 10 + 5).all()
        assert from_path(to_path(border)).symmetric_difference(border).area == 0


@seeded
@given(arrays(float, st.tuples(st.integers(0, 12), st.just(2)), elements=st.floats(-50, 50)))
def test_any_scribble_becomes_valid_on_qupaths_grid(vertices):
    area = from_path(vertices)
    points = shapely.get_coordinates(area)
    assert area.is_valid
    assert area.geom_type in ("Polygon", "MultiPolygon")
    assert np.array_equal(points, points.round(2))


def test_a_bow_tie_keeps_both_halves_and_a_spike_goes():
    assert clean(shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])).area == 50
    assert from_path(np.array([(0, 0), (10, 0), (30, 0), (10, 0), (10, 10), (0, 10)])).bounds == (0, 0, 10, 10)


def test_patches_are_ranked_by_peak_and_distant_tiles_cost_nothing():
    cells = np.array([(0, 0), (1, 0), (5, 0), (10**9, 10**9)])
    patches = find_tile_regions(cells, np.array([0.6, 0.7, 0.9, 0.8]), 0.5)
    assert [(patch.peak_row, len(patch.rows)) for patch in patches] == [(2, 1), (3, 1), (1, 2)]


def test_measurements_are_in_microns():
    roi = Roi(shapely.box(0, 0, 600, 400))
    assert roi.area_um2((0.5, 1)) == 120_000
    assert roi.diameter_um((0.5, 1)) == 500


def test_export_follows_qupaths_rules(tmp_path):
    rois = [Roi(shapely.box(5100, 9200, 5300.456, 9400), '<b>"é"</b>', math.nan), Roi(shapely.box(0, 0, 0, 5))]
    write_geojson(tmp_path / "a.geojson", rois, (0.5, 0.5), origin=(5000, 9000))
    (feature,) = read_json(tmp_path / "a.geojson")["features"]
    ring, properties = feature["geometry"]["coordinates"][0], feature["properties"]
    assert uuid.UUID(feature["id"])
    assert ring[0] == ring[-1]
    assert shapely.Polygon(ring).bounds == (100, 200, 300.46, 400)
    assert properties["objectType"] == "annotation"
    assert properties["classification"] == {"name": '<b>"é"</b>', "color": [0, 158, 115]}
    assert "Score" not in properties["measurements"]
    assert all(isinstance(value, str) for value in properties["metadata"].values())
    assert read_geojson(tmp_path / "a.geojson")[0].outline.bounds == (5100, 9200, 5300.46, 9400)
