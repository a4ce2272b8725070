import numpy as np
import pytest
import shapely
import tifffile
from qtpy.QtCore import QPoint, Qt

from tests.gui.clicks import (
    CONTROL,
    MPP,
    SHIFT,
    cells,
    click,
    click_row,
    drag,
    export,
    on_screen,
    press,
    settle,
    type_into,
)
from tests.helpers import NESTS, overlap, write_tiff

CENTRES = [nest[:2] for nest in NESTS]


def nests_of(rois):
    return [next(n for n, xy in enumerate(CENTRES) if roi.outline.contains(shapely.Point(xy))) for roi in rois]


def highlighted(qtbot, viewer, panel):
    """The nests whose outlines are yellow or napari's blue on the canvas, and those whose rows are selected."""
    settle(qtbot, panel)
    pixels = viewer.screenshot(flash=False)[..., :3].astype(int)
    marked = (np.abs(pixels[:, :, None] - [(0, 153, 255), (255, 255, 0)]) < 30).all(3).any(2)
    on_canvas = []
    for number, (x, y, radius) in enumerate(NESTS):
        first, last = (on_screen(viewer, (x + reach, y + reach)) for reach in (-1.4 * radius, 1.4 * radius))
        on_canvas += [number] * bool(
            marked[max(0, first.y()) : max(0, last.y()), max(0, first.x()) : max(0, last.x())].any()
        )
    rows = {index.row() for index in panel.findings.table.selectedIndexes()}
    return on_canvas, sorted(nests_of(panel.current.rois[row] for row in rows))


def test_the_row_and_the_highlight_agree(qtbot, viewer, reviewing):
    order = nests_of(reviewing.current.rois)
    click_row(qtbot, reviewing.findings.table, 0)
    settle(qtbot, reviewing)
    place = reviewing.findings.accept_button.mapTo(reviewing, QPoint())
    click(qtbot, reviewing.findings.accept_button)
    assert highlighted(qtbot, viewer, reviewing) == ([order[1]], [order[1]])
    click(qtbot, reviewing.findings.tools.buttons["Brush"])
    press(qtbot, viewer, Qt.Key.Key_N)
    assert highlighted(qtbot, viewer, reviewing) == ([order[2]], [order[2]])
    press(qtbot, viewer, Qt.Key.Key_Q)
    viewer.reset_view()
    assert highlighted(qtbot, viewer, reviewing) == ([], [])
    click(qtbot, reviewing.findings.measures.button)
    qtbot.wait(50)
    assert reviewing.findings.accept_button.mapTo(reviewing, QPoint()) == place


def test_clicks_select_outlines_and_buttons_act_on_all_as_one_step(qtbot, viewer, reviewing):
    findings, current = reviewing.findings, reviewing.current

    def by_nest(value):
        return [value(roi) for _, roi in sorted(zip(nests_of(current.rois), current.rois, strict=True))]

    def select(*numbers):
        viewer.reset_view()
        for place, number in enumerate(numbers):
            drag(qtbot, viewer, CENTRES[number], **{"holding": SHIFT} if place else {})

    select(0, 1, 2, 1)
    assert highlighted(qtbot, viewer, reviewing) == ([0, 2], [0, 2])
    drag(qtbot, viewer, CENTRES[1], (1200, 500), (1100, 600))  # This pans.
    assert (nests_of(current.selection), findings.progress.text()) == ([0, 2], "2 selected")
    press(qtbot, viewer, Qt.Key.Key_W)
    assert (by_nest(lambda roi: roi.state), nests_of(current.selection)) == (["rejected", "open", "rejected"], [1])
    press(qtbot, viewer, Qt.Key.Key_Z, CONTROL)
    assert by_nest(lambda roi: roi.state) == ["open"] * 3
    select(1, 2)
    type_into(qtbot, findings.class_box.lineEdit(), "histiocytes")
    click(qtbot, findings.relabel_button)
    assert by_nest(lambda roi: roi.class_name) == ["tumour", "histiocytes", "histiocytes"]
    click(qtbot, findings.delete_button)
    assert nests_of(current.rois) == [0]
    click(qtbot, findings.undo_button)
    click(qtbot, findings.undo_button)
    assert by_nest(lambda roi: (roi.class_name, roi.state)) == [("tumour", "open")] * 3
    click_row(qtbot, findings.table, 0)
    qtbot.keyClick(findings.table, Qt.Key.Key_A, CONTROL)
    click(qtbot, findings.accept_button)
    assert by_nest(lambda roi: roi.state) == ["accepted"] * 3
    viewer.reset_view()
    drag(qtbot, viewer, (100, 1100))
    assert (current.selection, findings.progress.text()) == ([], "3 of 3 checked")


def test_the_wand_outlines_a_nest_at_any_zoom_and_a_drag_grows_it(qtbot, viewer, panel, nests_slide):
    panel.slides.open(nests_slide[0])
    assert panel.findings.progress.text() == "Not analysed yet"
    press(qtbot, viewer, Qt.Key.Key_O)
    click(qtbot, panel.turning.right_button)
    for number, power in enumerate((5, 10, 20)):
        viewer.scene.camera.center = viewer.layers[0].data_to_world(CENTRES[number][::-1])
        click(qtbot, panel.zoom.buttons[power])
        drag(qtbot, viewer, np.add(CENTRES[number], 30))
        assert overlap(panel.current.selected.outline, nests_slide[1][number]) > 0.75
    clicked = panel.current.selected.outline
    press(qtbot, viewer, Qt.Key.Key_Z, CONTROL)
    drag(qtbot, viewer, np.add(CENTRES[2], 30), (1000, 950), (1150, 950))
    grown = panel.current.selected.outline
    assert grown.buffer(3).contains(clicked)
    assert grown.contains(shapely.Point(1140, 950))
    viewer.reset_view()
    drag(qtbot, viewer, (900, -100))  # This is beside the slide.
    assert len(panel.current.rois) == 3


def test_the_brush_paints_the_chosen_class_visibly_and_as_wide_as_its_cursor(qtbot, viewer, reviewing):
    tools, before = reviewing.findings.tools, list(reviewing.current.rois)
    type_into(qtbot, reviewing.findings.class_box.lineEdit(), "necrosis")
    click(qtbot, tools.buttons["Brush"])
    click(qtbot, reviewing.zoom.buttons[20])
    viewer.scene.camera.center = viewer.layers[0].data_to_world(CENTRES[0][::-1])
    for _ in range(2):
        press(qtbot, viewer, Qt.Key.Key_BracketRight)
    press(qtbot, viewer, Qt.Key.Key_H)
    drag(qtbot, viewer, CENTRES[0])
    settle(qtbot, reviewing)
    painted = reviewing.current.selected
    assert [roi for roi in reviewing.current.rois if roi is not painted] == before
    assert (painted.class_name, painted.diameter_um((MPP, MPP))) == ("necrosis", pytest.approx(44 * MPP, abs=0.1))
    assert (viewer.layers["ROIs"].visible, reviewing.overlays.hide_button.isChecked()) == (True, False)
    assert (viewer.cursor.style, int(viewer.cursor.size * viewer.scene.camera.zoom)) == ("circle", 44)
    click(qtbot, tools.buttons["Eraser"])
    press(qtbot, viewer, Qt.Key.Key_BracketLeft)
    viewer.layers["ROIs"].visible = False
    drag(qtbot, viewer, np.add(CENTRES[0], (90, 0)))
    (hole,) = reviewing.current.selected.outline.interiors
    assert (np.ptp(hole.xy[0]), viewer.layers["ROIs"].visible) == (pytest.approx(35, abs=0.1), True)


def test_an_arrow_points_and_is_no_deposit(qtbot, viewer, panel, choose, nests_slide, tmp_path):
    panel.slides.open(nests_slide[0])
    press(qtbot, viewer, Qt.Key.Key_J)
    drag(qtbot, viewer, (200, 1000), (400, 900), (800, 700))
    click(qtbot, panel.findings.tools.buttons["Reshape"])
    settle(qtbot, panel)
    drag(qtbot, viewer, (200, 1000), (200, 900), (200, 700))
    (arrow,) = panel.current.rois
    assert arrow.shafts[0] == pytest.approx(np.array([(200, 700), (800, 700)]), abs=4)
    assert cells(panel.findings.table) == [["1. arrow", "", "", ""]]
    click(qtbot, panel.findings.tools.buttons["Reshape"])
    drag(qtbot, viewer, (500, 200))
    drag(qtbot, viewer, (400, 702))
    assert panel.current.selection == [arrow]
    export(qtbot, panel, choose, "QuPath", tmp_path / "a.geojson")
    click(qtbot, panel.findings.delete_button)
    choose(tmp_path / "a.geojson")
    click(qtbot, panel.findings.exchange.import_button)
    settle(qtbot, panel)
    panel.slides.open(nests_slide[0])
    assert (panel.current.rois, panel.current.review.decisions[0]) == ([arrow], set())


def test_cells_are_counted_by_clicking(qtbot, viewer, reviewing, nests_slide):
    tools, current = reviewing.findings.tools, reviewing.current
    places = [(x, 600) for x in range(700, 900, 40)]
    press(qtbot, viewer, Qt.Key.Key_K)
    for place in (*places, np.add(places[1], 3)):
        drag(qtbot, viewer, place)
    viewer.scene.camera.zoom *= 0.7
    drag(qtbot, viewer, (900, -100))  # This is beside the slide.
    centre = viewer.scene.camera.center
    drag(qtbot, viewer, (300, 900), (350, 900), (400, 900))
    assert viewer.scene.camera.center != centre
    assert (tools.count.text(), cells(reviewing.findings.table)[3:]) == ("4 cells", [["4. cell count: 4", "", "", ""]])
    press(qtbot, viewer, Qt.Key.Key_Z, CONTROL)
    assert tools.count.text() == "5 cells"
    reviewing.slides.open(nests_slide[0])
    settle(qtbot, reviewing)
    assert current.review.counted_cells == pytest.approx(np.array(places), abs=3)
    assert viewer.layers["Counted cells"].data[:, ::-1] == pytest.approx(np.array(places), abs=3)
    assert (tools.count.text(), reviewing.findings.progress.text()) == ("5 cells", "0 of 3 checked")


@pytest.mark.slow
def test_no_map_reaches_past_the_image(qtbot, viewer, open_analysed, nests_slide, tmp_path):
    panel = open_analysed(write_tiff(tmp_path / "cut.tif", tifffile.imread(nests_slide[0])[:1000, :1350].copy()))
    slide = viewer.layers[0]
    assert (panel.analysis.layout.coords + panel.analysis.layout.tile_size > (1350, 1000)).any(0).all()
    for kind in ("Tissue", "Heatmap", "Experts"):
        click(qtbot, panel.maps.switches[kind])
        settle(qtbot, panel)
        layer = viewer.layers[1]
        assert layer.name.startswith(kind)
        assert layer.extent.world[1] + layer.scale / 2 == pytest.approx(slide.extent.world[1] + MPP / 2, abs=MPP)
    rows = [panel.analysis.layout.row_at(np.array(point)) for point in ((1345, 995), (700, 500))]
    shown = [layer.get_value(slide.data_to_world(point), world=True) for point in ((995, 1345), (500, 700))]
    assert shown == (panel.analysis.output.experts[-1, rows] + 1).tolist()
