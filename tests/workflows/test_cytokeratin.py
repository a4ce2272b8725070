import subprocess
import sys

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from skimage.color import combine_stains, rgb_from_hdx

import napari_mvh
from benchmarks import immunostains
from benchmarks.immunostains import CHROMOGENS, HAEMATOXYLIN, INKS, inked, noise, stained, stroke
from napari_mvh.errors import MvhError
from napari_mvh.results import scope
from napari_mvh.results.review import Review
from napari_mvh.results.store.result_store import ResultStore
from napari_mvh.slides.chromogen.colours import optical_densities, stains_in
from napari_mvh.slides.files.keys import slide_key_of
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.phantom import write_pyramid
from napari_mvh.slides.tissue.tissue_map import TissueEdits
from napari_mvh.workflows.analysis.slide_stain import is_he, thumbnail_of
from tests.helpers import read_json, read_rows, run_cli, write_review

SIDE = 1500
CLUSTER = (980, 700, 110)
"""The x, y and radius in µm. It lies across the border of two blocks of the search, at x=980."""
CELLS = [(500, 600, 7), (700, 1100, 7), (981, 400, 7)]


def disc(x, y, radius):
    return cv2.circle(np.zeros((SIDE, SIDE), np.float32), (x, y), radius, 1, -1)


NODE = disc(800, 750, 600)


def drawn_node(tumour=(), chromogen="DAB"):
    """Draw a node at 1 µm a pixel. Its tumour has stained cytoplasm around blue nuclei."""
    rng = np.random.default_rng(0)
    nuclei = cv2.GaussianBlur((noise(rng, NODE.shape, 1.2) > 0.1).astype(np.float32), (0, 0), 0.7)
    pixels = stained(np.full((SIDE, SIDE, 3), immunostains.GLASS), NODE * (0.1 + 0.35 * nuclei), HAEMATOXYLIN)
    cytoplasm = sum((disc(*place) for place in tumour), np.zeros_like(NODE))
    cytoplasm *= np.where(noise(rng, NODE.shape, 2.5) > 0.9, 0.45, 0.9)
    return stained(pixels, cv2.GaussianBlur(cytoplasm, (0, 0), 0.8), CHROMOGENS[chromogen])


def analysed(tmp_path, pixels, mpp=1.0, **settings):
    write_pyramid(tmp_path / "slide.tif", pixels, mpp)
    return napari_mvh.analyse(tmp_path / "slide.tif", model="cytokeratin", **settings)


def test_unmixing_recovers_the_stains_that_scikit_image_mixed():
    # scikit-image counts a stain in units of 6 decades of optical density.
    pixels = (255 * combine_stains(np.array([[[0.3, 0.6, 0]]]) / 6, rgb_from_hdx)).round().astype(np.uint8)
    assert stains_in(optical_densities(pixels, np.full(3, 255)))[0, 0] == pytest.approx([0.3, 0.6, 0], abs=0.02)


@pytest.mark.parametrize(("chromogen", "mpp"), [("DAB", 1), ("Fast Red", 0.5)])
def test_a_cluster_and_single_cells_are_each_outlined_once_and_to_size(tmp_path, chromogen, mpp):
    pixels = cv2.resize(drawn_node([CLUSTER, *CELLS], chromogen), None, fx=1 / mpp, fy=1 / mpp)
    analysis = analysed(tmp_path, pixels, mpp)
    cluster, *cells = analysis.rois()
    assert (analysis.prediction, analysis.uncertain, len(analysis.nodes)) == ("tumour", False, 1)
    assert cluster.diameter_um((mpp, mpp)) == pytest.approx(2 * CLUSTER[2], abs=5)
    centres = sorted(np.multiply(cell.outline.centroid.coords[0], mpp).tolist() for cell in cells)
    assert np.array(centres) == pytest.approx(np.array(CELLS)[:, :2], abs=3)


def test_specks_pigment_blush_and_ink_beside_a_node_leave_a_sure_negative(tmp_path):
    rng = np.random.default_rng(0)
    pixels = drawn_node([(500, 600, 2), (700, 900, 3)])
    pixels = stained(pixels, 0.9 * (disc(800, 500, 12) + disc(900, 900, 20)), np.ones(3))
    pixels = stained(pixels, 0.08 * NODE, CHROMOGENS["DAB"])
    pixels = inked(pixels, stroke(rng, NODE.shape, (0, 0), (0, SIDE), 240), INKS["brown"], opaque=False)
    analysis = analysed(tmp_path, pixels)
    assert (analysis.prediction, analysis.uncertain, analysis.rois(), len(analysis.nodes)) == ("normal", False, [], 1)


@pytest.mark.parametrize("colour", ["brown", "red-orange", "green"])
def test_ink_over_a_node_is_no_finding_and_is_said_to_hide_tissue(tmp_path, colour):
    cover = 0.8 * stroke(np.random.default_rng(0), NODE.shape, (0, 900), (SIDE, 1000), 250)
    analysis = analysed(tmp_path, inked(drawn_node(), cover, INKS[colour], opaque=False))
    assert (analysis.rois(), analysis.uncertain, list(analysis.scope.problems)) == ([], True, [scope.INK])


def test_red_dye_on_the_surface_is_no_finding_but_is_pointed_out(tmp_path):
    dye = immunostains.margin_dye(np.random.default_rng(0), NODE > 0, 30)
    analysis = analysed(tmp_path, inked(drawn_node(), dye, INKS["red"], opaque=False))
    assert (analysis.rois(), analysis.uncertain) == ([], True)
    assert "lies on the tissue's surface" in analysis.warnings[0]


@pytest.mark.parametrize(
    ("change", "mpp", "cause"),
    [
        (lambda pixels: stained(pixels, 0.4 * NODE, np.array([0.07, 0.99, 0.11])), 1, scope.NOT_AN_IMMUNOSTAIN),
        (lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 5), 1, scope.BLURRED),
        (lambda pixels: pixels[..., ::-1].copy(), 1, scope.SWAPPED),
        (np.asarray, 0.4, scope.SCALE),
        (np.asarray, 4, scope.SCALE),
    ],
)
def test_an_unsuitable_slide_gets_no_sure_verdict_and_no_node(tmp_path, change, mpp, cause):
    analysis = analysed(tmp_path, change(drawn_node()), mpp)
    assert (analysis.uncertain, analysis.nodes, analysis.rois()) == (True, (), [])
    assert cause in analysis.scope.problems


def test_a_faint_cluster_is_no_finding_but_keeps_the_slide_from_a_sure_negative(tmp_path):
    pixels = inked(drawn_node(), 0.7 * disc(700, 700, 30), (immunostains.GLASS,) * 3, opaque=True)
    analysis = analysed(tmp_path, stained(pixels, 0.22 * disc(700, 700, 30), CHROMOGENS["DAB"]))
    assert (analysis.prediction, analysis.uncertain, analysis.rois()) == ("normal", True, [])
    assert analysis.rois(0.4)[0].outline.contains(shapely.Point(700, 700))


def test_an_unreadable_part_makes_the_result_partial(tmp_path):
    write_pyramid(path := tmp_path / "slide.tif", drawn_node(), 1)
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages[0]
        start, length = page.dataoffsets[14], page.databytecounts[14]
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(length))
    analysis = napari_mvh.analyse(path, model="cytokeratin")
    assert (analysis.status, analysis.prediction) == ("partial", None)


def test_a_stored_result_keeps_its_outlines_and_follows_the_review(tmp_path):
    out = tmp_path / "out"
    first = analysed(tmp_path, drawn_node([CLUSTER, *CELLS]), out=out, heatmap=True)
    stored = ResultStore(out).latest()
    assert [roi.outline for roi in stored.rois()] == [roi.outline for roi in first.rois()]
    assert len(read_json(out / "rois.geojson")["features"]) == 4
    assert max(float(row["score_tumour"]) for row in read_rows(out / "tiles.csv")) > 0.99
    assert tifffile.imread(out / "heatmap.ome.tif")[1, CLUSTER[1] // 14, CLUSTER[0] // 14] > 0.99
    assert len(stored.rois(0.99)) == 1
    assert len(stored.rois(without=first.rois()[:1])) == 3

    erased = TissueEdits(removed=shapely.box(800, 520, 1200, 900))
    write_review(out, Review(tissue_edits=erased), slide_key_of(tmp_path / "slide.tif"))
    assert len(napari_mvh.analyse(tmp_path / "slide.tif", model="cytokeratin", out=out).rois()) == 3


def test_what_needs_a_network_is_refused_clearly(tmp_path, capsys):
    with pytest.raises(MvhError, match="no features or network"):
        napari_mvh.load_model("cytokeratin")
    write_pyramid(tmp_path / "slide.tif", drawn_node(), 1)
    assert run_cli("embed", tmp_path / "slide.tif", "--out", tmp_path / "out", "--model", "cytokeratin")
    assert "no features or network" in capsys.readouterr().err


@pytest.mark.slow
def test_the_real_nodes_cluster_is_found_without_torch(data, tmp_path):
    slide = data / "atlas/nodes/occult-cytokeratin.tif"
    code = f"import napari_mvh, sys; napari_mvh.analyse({str(slide)!r}, 'cytokeratin', out={str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)
    analysis = ResultStore(tmp_path).latest()
    assert (analysis.prediction, analysis.uncertain, len(analysis.nodes)) == ("tumour", False, 1)
    assert analysis.rois()[0].outline.bounds == pytest.approx((2150, 4312, 2338, 4530), abs=20)
    assert all(analysis.nodes[0].intersects(roi.outline) for roi in analysis.rois())


def test_a_thumbnail_tells_he_from_brown_and_red_immunostains(data):
    for path in sorted((data / "atlas/pairs").glob("*.tif")):
        with open_slide(path) as slide:
            assert is_he(thumbnail_of(slide)) == path.stem.endswith("-he"), path
    assert is_he(np.full((100, 100, 3), 240, np.uint8)) is None
