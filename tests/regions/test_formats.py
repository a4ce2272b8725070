import json
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from shapely.geometry import shape

from napari_mvh.errors import AnnotationError
from napari_mvh.regions.formats.any_format import read_annotations, write_annotations
from napari_mvh.regions.roi import Roi
from tests.helpers import exported, read_json, read_rows, run_cli, write_tiff

SUFFIXES = {"geojson": ".geojson", "asap": ".xml", "imagescope": ".xml"}
NASTY = '<b>"é" & =1</b>\n\x07'


def by_class(rois, measure):
    total = Counter()
    for roi in rois:
        total[roi.class_name, roi.colour] += measure(roi.outline)
    return {key: value for key, value in total.items() if value}


def asap(*annotations):
    parts = [
        f'<Annotation Name="n{n}" Type="Polygon" PartOfGroup="{group}"><Coordinates>'
        + "".join(f'<Coordinate Order="{i}" X="{x}" Y="{y}"/>' for i, (x, y) in reversed(list(enumerate(points))))
        + "</Coordinates></Annotation>"
        for n, (group, points) in enumerate(annotations)
    ]
    return f"<ASAP_Annotations><Annotations>{''.join(parts)}</Annotations></ASAP_Annotations>"


def square(start, end):
    return [(start, start), (end, start), (end, end), (start, end)]


def read_text(tmp_path, text, suffix=".xml"):
    (tmp_path / f"a{suffix}").write_text(text, encoding="utf-8")
    return read_annotations(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("kind", SUFFIXES)
def test_every_real_file_keeps_its_areas_through_each_format(data, tmp_path, kind):
    files = [path for path in (data / "annotations").rglob("*") if path.is_file()]
    assert len(files) == 11
    for path in files:
        out = tmp_path / f"out{SUFFIXES[kind]}"
        assert run_cli("convert", path, out, "--format", kind) == 0
        before, after = read_annotations(path), read_annotations(out)
        assert before
        assert all(roi.outline.is_valid for roi in after)
        for measure in (shapely.area, shapely.length):
            assert by_class(after, measure) == pytest.approx(by_class(before, measure), rel=1e-3)
        points = [[r.outline for r in rois if not r.outline.length] for rois in (before, after)]
        np.testing.assert_allclose(*map(shapely.get_coordinates, points), atol=0.01)


def test_real_files_have_the_areas_and_classes_that_their_makers_state(data):
    folder = data / "annotations"
    stated = [float(r.get("Area")) for r in ElementTree.parse(folder / "imagescope/tcga-ej-5518.xml").iter("Region")]
    rois = read_annotations(folder / "imagescope/tcga-ej-5518.xml")
    # ImageScope counts twice what a freehand outline encircles twice, as its last two do.
    assert [roi.outline.area for roi in rois[:2]] == pytest.approx(stated[:2], rel=1e-6)
    assert [roi.outline.area for roi in rois[2:]] == pytest.approx(stated[2:], rel=1.1e-3)
    assert (rois[0].class_name, rois[0].colour, rois[2].colour) == ("CaP", (0, 255, 0), (255, 0, 0))
    camelyon = read_annotations(folder / "asap/camelyon16-tumor_085.xml")
    assert Counter((roi.class_name, roi.colour) for roi in camelyon) == {("metastasis", (0, 170, 0)): 50}
    (holed,) = read_annotations(folder / "qupath/holed.geojson")
    assert holed.outline.equals(shape(read_json(folder / "qupath/holed.geojson")["geometry"]))
    cell = read_annotations(folder / "qupath/v02-polygon-cell-classified.json")[0]
    assert (cell.class_name, cell.colour, cell.name) == ("Cell", (127, 220, 58), "Erythrocytes 2")


@pytest.mark.parametrize("kind", SUFFIXES)
def test_holes_stay_in_their_own_polygon_and_names_stay_text(tmp_path, kind):
    ring = shapely.box(0, 0, 100, 100) - shapely.box(20, 20, 80, 80)
    rois = [
        Roi(ring | shapely.box(40, 40, 60, 60), NASTY, colour=(1, 2, 3)),
        Roi(shapely.box(10, 10, 50, 50), NASTY, colour=(1, 2, 3)),
        Roi(shapely.Polygon([(200, 0), (210, 10.004), (210, 0), (200, 10.004)]), "bow tie"),
    ]
    path = tmp_path / f"a{SUFFIXES[kind]}"
    write_annotations(path, rois, kind)
    assert by_class(read_annotations(path), shapely.area) == {
        (NASTY.replace("\x07", "\ufffd"), (1, 2, 3)): 6400 + 400 + 1600,
        ("bow tie", rois[2].colour): 50,
    }


def test_camelyons_exclusions_are_subtracted_but_not_from_an_island(tmp_path):
    text = asap(
        ("_0", square(0, 100)), ("_2", square(20, 80)), ("_1", square("40,5", "60,5")), ("_2", square(200, 210))
    )
    rois = read_text(tmp_path, text)
    assert [(roi.class_name, roi.outline.area) for roi in rois] == [("Tumor", 6400), ("Tumor", 400), ("Exclusion", 100)]


def test_imagescopes_negative_regions_cut_their_own_layer_only(tmp_path):
    def region(kind, negative, *points):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        return f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{vertices}</Vertices></Region>'

    first = region(0, 0, *square(0, 100)) + region(1, 1, (10, 10), (30, 30))
    layers = {"a": first, "b": region(2, 0, (0, 0), (100, 50))}
    text = "".join(f'<Annotation Name="{name}"><Regions>{held}</Regions></Annotation>' for name, held in layers.items())
    areas = [roi.outline.area for roi in read_text(tmp_path, f"<Annotations>{text}</Annotations>")]
    assert areas == pytest.approx([9600, np.pi * 50 * 25], rel=1e-3)


def test_only_qupath_counts_from_the_scanned_area(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_mvh.slides.readers.tiff_source.TiffSource.first_stored_corner", lambda _: (5000, 9000))
    slide = write_tiff(tmp_path / "s.tif", np.zeros((256, 256, 3), np.uint8))
    (tmp_path / "a.xml").write_text(asap(("=t", square(10_000, 10_100))))
    run_cli("convert", tmp_path / "a.xml", tmp_path / "b.geojson", "--slide", slide)
    run_cli("convert", tmp_path / "a.xml", tmp_path / "c.geojson", "--slide", slide, "--qupath-origin", "slide")
    assert [exported(tmp_path / f"{n}.geojson")[0][0].bounds[:2] for n in "bc"] == [(5000, 1000), (10_000, 10_000)]
    (tmp_path / "d.json").write_text(json.dumps({"type": "Point", "coordinates": [1, 2]}))
    run_cli("convert", tmp_path / "d.json", tmp_path / "e.xml", "--slide", slide)
    assert ElementTree.parse(tmp_path / "e.xml").find(".//Coordinate").attrib == {
        "Order": "0",
        "X": "5001.0",
        "Y": "9002.0",
    }
    run_cli("convert", tmp_path / "b.geojson", tmp_path / "f.csv", "--slide", slide)
    (row,) = read_rows(tmp_path / "f.csv")
    assert (row["class"], row["area_um2"], row["centre_x"]) == ("'=t", "2500.0", "10050.0")


def test_convert_says_what_it_left_out_and_never_overwrites_its_input(tmp_path, capsys):
    point = {"geometry": {"type": "Point", "coordinates": [1, 2]}}
    (tmp_path / "a.json").write_text(json.dumps([point, point | {"properties": {"objectType": "cell"}}]))
    assert run_cli("convert", tmp_path / "a.json", tmp_path / "a.xml", "--format", "imagescope") == 0
    assert "1 cell were left out" in capsys.readouterr().err
    assert [roi.outline for roi in read_annotations(tmp_path / "a.xml")] == [shapely.Point(1, 2)]
    assert [run_cli("convert", tmp_path / "a.json", tmp_path / name) for name in ("a.json", "a.txt")] == [2, 2]


@pytest.mark.parametrize(
    ("text", "suffix", "cause"),
    [
        ("{", ".json", "cannot be read"),
        ("3", ".json", "not supported"),
        ('{"features": 3}', ".json", "no GeoJSON features"),
        ('{"images": [], "categories": []}', ".json", "JSON of another kind, which is not supported"),
        ("x", ".qpdata", "QuPath's own data file, which is not supported"),
        (" ", ".xml", "is empty"),
        ('[{"type": "Point", "coordinates": [1, 1]}, {"geometry": {"type": "Blob"}}]', ".json", "feature 2"),
        ('[{"type": "Polygon", "coordinates": [[[0, 0], [1, NaN], [2, 1], [0, 0]]]}]', ".json", "feature 1"),
        ("[" * 100_000, ".json", "levels deep"),
        ("[" * 33 + "]" * 33, ".json", "levels deep"),
        ("<a>" * 100_000, ".xml", "levels deep"),
        ('<!DOCTYPE a [<!ENTITY e "ee">]><Annotations>&e;</Annotations>', ".xml", "entities"),
        ("<Annotations>", ".xml", "cannot be read as XML"),
        ("<html/>", ".xml", "XML of another kind, which is not supported"),
        (asap(("a", square(0, 1)), ("a", square(0, "x"))), ".xml", r"annotation 2 \('n1'\)"),
        (asap(("a", square(0, "nan"))), ".xml", "annotation 1"),
        ('<Annotations><Annotation><Region><Vertex X="1"/></Region></Annotation></Annotations>', ".xml", "region 1 of"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_names_the_fault(tmp_path, text, suffix, cause):
    with pytest.raises(AnnotationError, match=f"a{suffix}: .*{cause}"):
        read_text(tmp_path, text, suffix)


@pytest.mark.parametrize("suffix", [".xml", ".geojson"])
def test_a_file_past_the_size_limit_is_refused_unread(tmp_path, suffix):
    with (tmp_path / f"a{suffix}").open("wb") as file:
        file.truncate((100 << 20) + 1)
    with pytest.raises(AnnotationError, match="100 MB"):
        read_annotations(tmp_path / f"a{suffix}")
