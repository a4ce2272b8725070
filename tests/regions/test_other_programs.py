"""Formats that are only read, and the area that outlines keep through every format."""

import gzip
import json
import struct
import zipfile
from collections import Counter
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mvh.errors import AnnotationError
from napari_mvh.regions.formats.any_format import read_annotations, write_annotations
from napari_mvh.regions.formats.ndpa import ScanPosition
from napari_mvh.regions.roi import Roi
from napari_mvh.results.cases.deposits import accepted_deposits
from napari_mvh.results.review import Review
from tests.helpers import SEEDED, exported, run_cli
from tests.regions import other_programs as other


def read(path, text=None):
    if text is not None:
        path.write_text(text, encoding="utf-8")
    return read_annotations(path, (0, 0), lambda: other.GLASS)


def areas(rois):
    total = Counter()
    for roi in rois:
        total[roi.class_name] += roi.outline.area
    return dict(total)


def ring(centre, radii):
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    return (centre + np.c_[np.cos(angles), np.sin(angles)] * np.array(radii)[:, None]).round(2)


def in_imagescope(strokes):
    regions = (
        '<Region Type="0"><Vertices>'
        + "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        + "</Vertices></Region>"
        for points in strokes
    )
    return f'<Annotations><Annotation Name="t"><Regions>{"".join(regions)}</Regions></Annotation></Annotations>'


RADII = st.lists(st.integers(200, 900), min_size=6, max_size=30)
OUTLINES = st.lists(
    st.tuples(st.sampled_from(["Tumor", "né <&>", "a: b"]), st.integers(0, 3000), RADII, st.booleans()),
    min_size=1,
    max_size=4,
)


@settings(SEEDED, max_examples=30)
@given(
    OUTLINES, st.sampled_from(["halo", "ndpa", "dsa"]), st.permutations(["geojson", "asap", "imagescope", "gz", "zip"])
)
def test_outlines_keep_their_area_through_every_format_in_any_order(tmp_path, drawn, first, formats):
    outlines = [
        (name, shapely.Polygon(ring(place, radii), [ring(place, [50] * 5)] * (has_hole and first != "ndpa")))
        for name, place, radii, has_hole in drawn
    ]
    expected = pytest.approx(areas(Roi(polygon, name) for name, polygon in outlines), rel=1e-4)
    rois = read(tmp_path / "a", getattr(other, first)(outlines))
    for kind in formats:
        assert areas(rois) == expected
        write_annotations(path := tmp_path / "a", rois, "geojson" if kind in ("gz", "zip") else kind)
        content = path.read_bytes()
        if kind == "gz":
            path.write_bytes(gzip.compress(content))
        if kind == "zip":
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("a.geojson", content)
                archive.writestr("__MACOSX/._a.geojson", b"\0")
        rois = read(path)
    assert areas(rois) == expected


@settings(SEEDED, max_examples=30)
@given(st.sets(st.integers(1, 9), min_size=1, max_size=5), st.integers(0, 2), st.randoms())
def test_strokes_are_joined_in_any_order_and_direction_and_across_small_gaps(tmp_path, cuts, gap, random):
    points = ring(500, [400] * 500)
    strokes = [
        part[: len(part) - gap][:: random.choice([1, -1])] for part in np.split(points, 50 * np.array(sorted(cuts)))
    ]
    random.shuffle(strokes)
    neighbour = ring((1301, 500), [400] * 90)[np.r_[45:90, :44]]
    rois = read(tmp_path / "a.xml", in_imagescope([*strokes, neighbour]))
    assert [roi.outline.area for roi in rois] == pytest.approx([np.pi * 400**2] * 2, rel=2e-3)


def test_polygons_that_share_a_corner_stay_apart(tmp_path):
    squares = [[(0, 0), (x, 0), (x, y), (0, y)] for x, y in ((100, 100), (-50, -50))]
    assert [roi.outline.area for roi in read(tmp_path / "a.xml", in_imagescope(squares))] == [10_000, 2500]


def test_halos_shapes_of_two_corners(tmp_path):
    regions = "".join(
        f'<Region Type="{kind}" NegativeROA="{int(kind == "Ellipse")}"><Vertices>{vertices}</Vertices></Region>'
        for kind, vertices in {
            "Rectangle": '<V X="0" Y="0"/><V X="100" Y="50"/>',
            "Ellipse": '<V X="10" Y="10"/><V X="50" Y="30"/>',
            "Ruler": '<V X="0" Y="0"/><V X="30" Y="40"/>',
            "Pin": '<V X="7" Y="8"/>',
        }.items()
    )
    area, ruler, pin = read(
        tmp_path / "a", f'<Annotations><Annotation Name="t"><Regions>{regions}</Regions></Annotation></Annotations>'
    )
    assert (area.outline.area, ruler.outline.length, pin.outline.x) == pytest.approx(
        (5000 - np.pi * 200, 50, 7), rel=1e-3
    )


def test_the_archives_shapes_and_where_their_class_comes_from(tmp_path):
    elements = [
        {"type": "rectangle", "center": [50, 50, 0], "width": 40, "height": 10, "rotation": np.pi / 2, "group": "a"},
        {"type": "circle", "center": [0, 0, 0], "radius": 10, "label": {"value": "b"}, "lineColor": "#0f0"},
        {"type": "polyline", "points": [[0, 0, 0], [3, 4, 0], [3, 9, 0]], "group": "default"},
    ]
    box, circle, line = read(tmp_path / "a.json", json.dumps({"name": "c", "elements": elements}))
    assert (box.class_name, circle.class_name, line.class_name, circle.colour) == ("a", "b", "c", (0, 255, 0))
    assert (*box.outline.bounds, circle.outline.area, line.outline.length) == pytest.approx(
        (45, 30, 55, 70, 314.1, 10), rel=1e-3
    )
    with pytest.raises(AnnotationError, match="'heatmap', which is not supported"):
        read(tmp_path / "a.json", json.dumps({"elements": [{"type": "heatmap", "points": []}]}))


def test_hamamatsus_circles_rulers_pins_and_lines(tmp_path):
    halves = np.split(ring(500, [100] * 400), 2)
    views = [
        other.ndpa_view("circle", "circle", "<x>0</x><y>0</y><radius>10000</radius>"),
        other.ndpa_view("ruler", "linearmeasure", "<x1>0</x1><y1>0</y1><x2>5000</x2><y2>0</y2>"),
        other.ndpa_view("pin", "pin", "<x>500</x><y>-250</y>"),
        "<ndpviewstate><title>only a view</title><x>1</x></ndpviewstate>",
        *(other.ndpa_view("loop", "freehand", other.ndpa_points(half, closed=0)) for half in halves),
    ]
    circle, ruler, pin, loop = (
        roi.outline for roi in read(tmp_path / "a", f"<annotations>{''.join(views)}</annotations>")
    )
    assert (circle.bounds, ruler.length, pin.coords[0]) == ((-3020, 1160, -2980, 1240), 10, (-2999, 1199))
    assert loop.area == pytest.approx(np.pi * 1e4, rel=1e-3)


def arrow_in_xml(kind, tag):
    vertices = f'<Vertices><{tag} X="10" Y="20"/><{tag} X="5010" Y="20"/></Vertices>'
    return f'<Annotations><Annotation Name="Tumor"><Region Type="{kind}">{vertices}</Region></Annotation></Annotations>'


def arrow_in_qupath(heads, points):
    properties = {"classification": {"name": "Tumor"}, "metadata": {"arrowhead": heads}}
    return json.dumps({"geometry": {"type": "LineString", "coordinates": points}, "properties": properties})


NDPA_ARROW = other.ndpa_view("Tumor", "pointer", "<x1>4005000</x1><y1>0</y1><x2>1505000</x2><y2>-295000</y2>")
ARROWS = {
    "imagescope": arrow_in_xml(3, "Vertex"),
    "halo": arrow_in_xml("Arrow", "V"),
    "ndpa": f"<annotations>{NDPA_ARROW}</annotations>",
    "dsa": json.dumps({"name": "Tumor", "elements": [{"type": "arrow", "points": [[10, 20, 0], [5010, 20, 0]]}]}),
    "qupath start": arrow_in_qupath("<", [[10, 20], [5010, 20]]),
    "qupath end": arrow_in_qupath(">", [[5010, 20], [10, 20]]),
    "qupath both": arrow_in_qupath("<>", [[10, 20], [5010, 20]]),
}


@pytest.mark.parametrize("program", ARROWS)
def test_an_arrow_is_the_point_at_its_tip_and_has_no_size(tmp_path, program):
    (roi,) = read(tmp_path / "a", ARROWS[program])
    assert (roi.class_name, roi.diameter_um((0.5, 0.5)), roi.is_finding) == ("Tumor", 0, False)
    assert accepted_deposits(Review(kept=(replace(roi, state="accepted"),)), None) == []
    assert roi.tail == pytest.approx((5000, 0), abs=1500 * (program == "ndpa"))
    assert shapely.get_coordinates(roi.outline).tolist() == [[10, 20], *[[5010, 20]] * (program == "qupath both")]


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Tumor", "color": [200, 0, 0]}',
        '{ "names": [ "Tumor" ], "colorRGB": -3670016, "locked": false }',
        "{'name': 'Tumor', 'color': [np.int32(200), np.int32(0), np.int32(0)]}",
        "{'name': np.str_('Tumor'), 'color': array([200,   0,   0], dtype=int32)}",
    ],
)
def test_a_class_that_a_table_has_stored_as_text(tmp_path, text):
    feature = {"geometry": shapely.box(0, 0, 9, 9).__geo_interface__, "properties": {"classification": text}}
    (roi,) = read(tmp_path / "a.geojson", json.dumps(feature))
    assert (roi.class_name, roi.colour) == ("Tumor", (200, 0, 0))


@pytest.mark.parametrize("typed", ["Ne\u0301crose", " Nécrose\xa0", "Nécrose\0", "Né\u200bcrose"])
def test_classes_that_look_the_same_are_the_same(tmp_path, typed):
    (roi,) = read(tmp_path / "a.json", other.dsa([(typed, shapely.box(0, 0, 9, 9))]))
    assert roi.class_name == "Nécrose"


def write_ndpi(path, offsets_nm, side=256):
    """Hamamatsu's TIFF, of 0.5 µm pixels. Each link between its pages, and each value, has four more bytes."""
    jpeg = imagecodecs.jpeg8_encode(np.full((side, side, 3), 200, np.uint8))
    extra = struct.pack("<2I3H", 20_000, 1, 8, 8, 8)
    start = 12 + len(extra)
    tags = [
        *((256, 4, 1, side), (257, 4, 1, side), (258, 3, 3, 20), (259, 3, 1, 7), (262, 3, 1, 6), (273, 4, 1, start)),
        *((277, 3, 1, 3), (278, 4, 1, side), (279, 4, 1, len(jpeg)), (282, 5, 1, 12), (283, 5, 1, 12), (296, 3, 1, 3)),
        *((65420, 4, 1, 1), (65421, 11, 1, 0x41A00000), (65422, 9, 1, offsets_nm[0]), (65423, 9, 1, offsets_nm[1])),
        (65424, 9, 1, 0),
    ]
    directory = struct.pack("<H", len(tags)) + b"".join(struct.pack("<2HIi", *tag) for tag in tags)
    path.write_bytes(
        b"II*\0" + struct.pack("<Q", start + len(jpeg)) + extra + jpeg + directory + bytes(8 + 4 * len(tags))
    )


def test_hamamatsus_outlines_are_placed_by_the_offsets_of_the_slide_beside_them(tmp_path):
    write_ndpi(tmp_path / "a.ndpi", (4_000_000, -1_000_000))
    square = shapely.box(10, 20, 110, 70)
    (tmp_path / "a.ndpi.ndpa").write_text(
        other.ndpa([("t", square)], ScanPosition((128 - 8000, 128 + 2000), (0.5, 0.5)))
    )
    assert run_cli("convert", tmp_path / "a.ndpi.ndpa", tmp_path / "a.geojson") == 0
    assert exported(tmp_path / "a.geojson")[0][0].equals(square)


def test_a_packed_file_is_refused_past_the_limit_or_if_it_is_a_cohorts(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(bytes(101 << 20), 1))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in "ab":
            archive.writestr(f"{name}.xml", "<a/>")
    for name, cause in (("a.gz", "unpacks to more than"), ("a.zip", "holds 2 files")):
        with pytest.raises(AnnotationError, match=cause):
            read(tmp_path / name)


@pytest.mark.parametrize("marked", [{"id": "PathCellObject"}, {"properties": {"object_type": "cell"}}])
def test_a_cell_never_becomes_an_outline_by_being_converted(tmp_path, marked):
    cell = {"type": "Feature", "geometry": shapely.box(0, 0, 9, 9).__geo_interface__} | marked
    rois = read(tmp_path / "a.json", json.dumps(cell))
    assert write_annotations(tmp_path / "b.json", rois, "geojson") == []
    assert "1 cell" in write_annotations(tmp_path / "b.xml", rois, "asap")[0]
    assert ([roi.object_type for roi in read(tmp_path / "b.json")], read(tmp_path / "b.xml")) == (["cell"], [])


@pytest.mark.parametrize("kind", ["geojson", "asap", "imagescope"])
def test_arrows_and_counts_come_back_as_they_were_exported(tmp_path, kind):
    arrow = Roi(shapely.Point(50, 60), "Tumor", name="look (here)", tail=(-3000.5, 40))
    point = Roi(shapely.Point(5, 6), "Tumor")
    count = Roi(shapely.MultiPoint([(1, 2), (30, 40), (50, 70)]), "cell count")
    write_annotations(tmp_path / "a", [arrow, point, count], kind, (0.5, 0.5))
    back = read_annotations(tmp_path / "a")
    assert [(roi.outline, roi.tail, roi.is_finding) for roi in back] == [
        (arrow.outline, arrow.tail, False),
        (point.outline, None, True),
        (count.outline, None, False),
    ]
    assert (back[0].name, back[0].class_name, back[2].cells) == ("look (here)", "Tumor", 3)
