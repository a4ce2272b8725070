"""`align`, on made-up sections whose true alignment is known, and on real ones with model-labelled landmarks."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from benchmarks import alignment as real
from napari_mvh.regions.formats.any_format import read_annotations, write_annotations
from napari_mvh.regions.roi import Roi
from napari_mvh.slides.alignment.alignment import Trust
from tests.helpers import run_cli
from tests.slides.sections import MPP, at, node, pose, write_section

RING = shapely.box(90, 100, 150, 140).difference(shapely.box(100, 110, 120, 130))
NEAR_UM = 40


def laid(shape, matrix, finer=1):
    return shapely.transform(shape, lambda points: finer * at(matrix, points))


def align(folder, source, target, rois, *options, out="out.geojson"):
    write_annotations(folder / "in.geojson", rois, "geojson")
    return run_cli("align", source, target, "--annotations", folder / "in.geojson", "--out", folder / out, *options)


def test_each_piece_takes_its_own_outlines_along_and_a_missing_piece_is_named(tmp_path, capsys):
    before = pose(140, 140), pose(410, 150), pose(680, 140)
    after = pose(420, 150, 130, mirrored=True), pose(140, 160, 250, mirrored=True), pose(690, 150)
    source = write_section(tmp_path / "he.tif", (820, 300), [(node(i, 0), before[i]) for i in range(3)])
    # The third node is replaced by one that looks like it.
    nodes = [node(seed, 1, is_immunostain=True) for seed in (0, 1, 9)]
    target = write_section(tmp_path / "ck.tif", (820, 300), zip(nodes, after, strict=True), finer=2)
    rois = [Roi(laid(RING, matrix), "Tumor", name=f"on {i}", state="accepted") for i, matrix in enumerate(before)]
    cells = shapely.MultiPoint([at(matrix, (128, 80)) for matrix in before])

    assert align(tmp_path, source, target, [*rois, Roi(cells, "cells")]) == 0

    *areas, points = read_annotations(tmp_path / "out.geojson")
    assert [(roi.name, roi.class_name, roi.state, roi.comment) for roi in areas] == [
        (name, "Tumor", "open", "") for name in ("on 0", "on 1")
    ]
    for roi, matrix in zip(areas, after, strict=False):
        assert len(roi.outline.interiors) == 1
        assert roi.outline.hausdorff_distance(laid(RING, matrix, 2)) * MPP / 2 < NEAR_UM
    truth = [2 * at(matrix, (128, 80)) for matrix in after[:2]]
    assert shapely.get_coordinates(points.outline) == pytest.approx(np.array(truth), abs=2 * NEAR_UM / MPP)
    said = " ".join(capsys.readouterr().err.split())
    assert "not found on ck.tif: annotation 3 (on 2)." in said
    assert "not found on ck.tif: annotation 4 (cells)." in said


def test_pieces_that_touch_on_one_section_only_are_carried_apart(tmp_path):
    before, after = (pose(140, 140), pose(335, 140)), (pose(140, 150, 20), pose(430, 150, 200))
    source = write_section(tmp_path / "a.tif", (480, 280), [(node(i, 0), before[i]) for i in range(2)])
    target = write_section(tmp_path / "b.tif", (580, 300), [(node(i, 1), after[i]) for i in range(2)])
    rois = [Roi(laid(RING, matrix)) for matrix in before]

    assert align(tmp_path, source, target, [*rois, Roi(shapely.box(100, 100, 380, 180))]) == 0

    *rings, across = read_annotations(tmp_path / "out.geojson")
    for roi, matrix in zip(rings, after, strict=True):
        assert roi.outline.hausdorff_distance(laid(RING, matrix)) * MPP < NEAR_UM
    assert "unsure" in across.comment


def test_a_node_that_only_looks_alike_is_refused(tmp_path, capsys):
    source, target = (write_section(tmp_path / f"{i}.tif", (280, 280), [(node(i, 0), pose(140, 140))]) for i in (3, 4))
    assert align(tmp_path, source, target, [Roi(RING)]) == 1
    assert "does not match 4.tif" in capsys.readouterr().err
    assert not (tmp_path / "out.geojson").exists()


def test_mpp_serves_the_slide_that_states_none_and_xml_is_written(tmp_path, capsys):
    before, after = pose(140, 140), pose(150, 140, 75)
    source = write_section(tmp_path / "a.tif", (280, 280), [(node(5, 0), before)])
    target = write_section(tmp_path / "b.tif", (300, 280), [(node(5, 1), after)], finer=2, is_calibrated=False)
    roi = Roi(laid(RING, before), "Tumor", name="first")

    assert align(tmp_path, source, target, [roi]) == 1
    assert "b.tif: does not state its pixel size" in " ".join(capsys.readouterr().err.split())
    assert align(tmp_path, source, target, [roi], out="in.geojson") == 2
    assert align(tmp_path, source, target, [roi], "--mpp", MPP / 2, out="out.xml") == 0

    (found,) = read_annotations(tmp_path / "out.xml")
    assert replace(found, outline=roi.outline) == roi
    assert found.outline.hausdorff_distance(laid(RING, after, 2)) * MPP / 2 < NEAR_UM


@pytest.mark.slow
@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("names", real.LANDMARKS)
def test_real_sections_line_up_when_turned_and_mirrored(names, tmp_path):
    source, target = names.split()
    starts, ends = np.split(np.array(real.LANDMARKS[names], float), 2, axis=1)
    pixels, scale = real.read(target)
    pixels, matrix = real.turned(pixels, 2.0, mirrored=True)
    copy = real.write(tmp_path / "turned.tif", pixels)

    errors, trusts, _ = real.measure(real.atlas(source), copy, starts, at(matrix, ends * scale))

    # The liver's levels share only their outline.
    trust, limit_um = (Trust.UNSURE, 400) if "liver" in names else (Trust.SURE, 150)
    assert np.median(errors) < limit_um
    assert np.median(trusts) == trusts.max() == trust
