import numpy as np
import pytest
import shapely
from qtpy.QtCore import QPoint, Qt
from scipy.ndimage import rotate

from tests.gui.clicks import CONTROL, LEFT, MPP, canvas_of, click, drag, on_screen, press, settle, type_into
from tests.helpers import NESTS


def middle_of_screen(qtbot, viewer):
    """The disc in the middle of the canvas, as it is drawn."""
    qtbot.wait(50)
    pixels = viewer.screenshot(flash=False)[..., :3].astype(float)
    row, column = np.array(pixels.shape[:2]) // 2
    inside = np.hypot(*np.mgrid[-150:150, -150:150] + 0.5) < 145
    return pixels[row - 150 : row + 150, column - 150 : column + 150] * inside[..., None]


def likeness(one, other):
    """The correlation of two pictures in blocks of 6 px, away from the disc's edge."""
    blocks = [picture[54:246, 54:246].reshape(32, 6, 32, 6, 3).mean((1, 3)) for picture in (one, other)]
    return np.corrcoef(*(block.ravel() - np.tile(block.mean((0, 1)), 1024) for block in blocks))[0, 1]


def test_the_slide_and_all_layers_turn_as_one_picture(qtbot, viewer, reviewing):
    bar, before = reviewing.turning, [roi.outline for roi in reviewing.current.rois]
    press(qtbot, viewer, Qt.Key.Key_M)
    viewer.add_points([(230, 250)], size=20, face_color="blue", units=("um", "um"))
    viewer.scene.camera.center, viewer.scene.camera.zoom = (220, 270), 1.0
    settle(qtbot, reviewing)
    upright = middle_of_screen(qtbot, viewer)
    click(qtbot, bar.right_button)
    assert likeness(middle_of_screen(qtbot, viewer), np.rot90(upright, -1)) > 0.95
    click(qtbot, bar.mirror_button)
    assert likeness(middle_of_screen(qtbot, viewer), np.fliplr(np.rot90(upright, -1))) > 0.95
    type_into(qtbot, bar.angle, "30")
    assert likeness(middle_of_screen(qtbot, viewer), rotate(np.fliplr(upright), -30, reshape=False)) > 0.95
    assert likeness(middle_of_screen(qtbot, viewer), upright) < 0.5
    press(qtbot, viewer, Qt.Key.Key_Up, CONTROL)
    assert likeness(middle_of_screen(qtbot, viewer), upright) > 0.99
    assert (bar.angle.value(), bar.mirror_button.isChecked(), bar.reset_button.isEnabled()) == (0, False, False)
    assert [roi.outline for roi in reviewing.current.rois] == before


@pytest.mark.parametrize(
    "turned_by",
    [
        "the bar",
        *(pytest.param(way, marks=pytest.mark.slow) for way in ("a layer's property", "napari's keys")),
        "napari's transform tool",
    ],
)
def test_tools_findings_and_the_overview_follow_a_turn(qtbot, viewer, reviewing, turned_by):
    if turned_by == "the bar":
        click(qtbot, reviewing.turning.mirror_button)
        type_into(qtbot, reviewing.turning.angle, "120")
    elif turned_by == "a layer's property":
        viewer.layers[0].rotate = 50
    elif turned_by == "napari's keys":
        press(qtbot, viewer, Qt.Key.Key_T, CONTROL | Qt.KeyboardModifier.AltModifier)
        assert reviewing.turning.angle.value() == -90
        press(qtbot, viewer, Qt.Key.Key_T, CONTROL)
        qtbot.waitUntil(reviewing.turning.mirror_button.isChecked)
    else:
        viewer.scene.camera.zoom *= 0.8
        layer = viewer.layers["ROIs"]
        layer.mode = "transform"
        (top, left), (bottom, right) = layer.extent.data
        handle = np.array([(left + right) / 2, top - 0.1 * (bottom - top)])
        drag(qtbot, viewer, *np.add(handle, [(0, 0), (100, 0), (500, 100)]))
        layer.mode = "pan_zoom"
        assert 20 < reviewing.turning.angle.value() < 70
    middle = canvas_of(viewer).rect().center()
    press(qtbot, viewer, Qt.Key.Key_N)
    found = reviewing.current.selected.outline.envelope.centroid.coords[0]
    assert (on_screen(viewer, found) - middle).manhattanLength() < 5
    assert shapely.box(*reviewing.current.frame.in_view(viewer)).contains(reviewing.current.selected.outline)
    click(qtbot, reviewing.zoom.fit_button)
    for tool, start in (("Brush", (300, 900)), ("Draw", (1300, 900))):
        click(qtbot, reviewing.findings.tools.buttons[tool])
        drag(qtbot, viewer, *np.add(start, [(0, 0), (200, 0), (200, 200), (0, 200), (0, 100)]))
        settle(qtbot, reviewing)
        assert reviewing.current.selected.outline.envelope.centroid.distance(shapely.Point(np.add(start, 100))) < 6
    heatmap = viewer.layers["Heatmap: tumour"]
    nest = viewer.layers[0].data_to_world(NESTS[2][1::-1])
    assert heatmap.get_value(nest, world=True) > 0.9

    # The overview is a small copy of what Fit shows.
    overview, corners = reviewing.overview, [on_screen(viewer, (x, y)) for x in (0, 1792) for y in (0, 1280)]
    xs, ys = [corner.x() for corner in corners], [corner.y() for corner in corners]
    place = (on_screen(viewer, NESTS[1][:2]) - QPoint(min(xs), min(ys))) * (overview.width() / np.ptp(xs))
    qtbot.mouseClick(overview, LEFT, pos=place)
    assert (on_screen(viewer, NESTS[1][:2]) - middle).manhattanLength() < 12
    click(qtbot, reviewing.zoom.buttons[40])
    on_screen_px2 = pytest.approx(np.prod(viewer.canvas.size) * (0.25 / MPP) ** 2, rel=0.02)

    def areas_seen():
        seen = overview.looked_at
        return shapely.area([*map(shapely.Polygon, seen.turned), *(shapely.box(*box) for box in seen.boxes)]).tolist()

    qtbot.waitUntil(lambda: on_screen_px2 in areas_seen())


def test_a_flipped_camera_is_a_mirror_and_a_stretch_is_a_magnification(qtbot, viewer, panel, nests_slide):
    panel.slides.open(nests_slide[0])
    scale_bar = viewer.canvas.overlays.scale_bar
    qtbot.waitUntil(lambda: scale_bar.visible)
    viewer.scene.camera.center, viewer.scene.camera.zoom = (220, 270), 1.0
    upright = middle_of_screen(qtbot, viewer)
    viewer.scene.camera.orientation2d = ("up", "right")
    assert likeness(middle_of_screen(qtbot, viewer), np.flipud(upright)) > 0.95
    assert (panel.turning.angle.value(), panel.turning.mirror_button.isChecked()) == (180, True)
    viewer.layers[0].affine = np.diag([2, 2, 1])
    assert (panel.zoom.magnification.text(), scale_bar.visible) == ("20×", False)
    click(qtbot, panel.zoom.buttons[40])
    assert (on_screen(viewer, (100 / MPP, 0)) - on_screen(viewer, (0, 0))).x() == pytest.approx(400, abs=1)
    click(qtbot, panel.turning.reset_button)
    assert (panel.zoom.magnification.text(), scale_bar.visible) == ("20×", True)


def test_one_slide_shows_at_a_time_under_its_overlays(qtbot, viewer, reviewing, clear_slide):
    def shown():
        qtbot.wait(50)
        settle(qtbot, reviewing)
        return [layer.name for layer in viewer.layers if layer.visible]

    first, alone = viewer.layers[0], ["nests.tif", "Heatmap: tumour", "ROIs"]
    click(qtbot, reviewing.turning.right_button)
    (second,) = viewer.open(clear_slide, plugin="napari-mvh")
    assert (shown(), reviewing.current.rois, reviewing.turning.angle.value()) == ([second.name, "ROIs"], [], 0)
    first.visible = True
    assert (shown(), len(reviewing.current.rois), reviewing.turning.angle.value()) == (alone, 3, 90)
    viewer.layers.move(viewer.layers.index(second), len(viewer.layers))
    assert shown() == [second.name, "ROIs"]
    viewer.layers.remove(second)
    assert shown() == alone
    vertex = viewer.layers["ROIs"].data[0][0]
    assert viewer.layers["ROIs"].data_to_world(vertex) == pytest.approx(first.data_to_world(vertex - 0.5))
    viewer.open(clear_slide, plugin="napari-mvh")
    shown()
    reviewing.slides.open(first.metadata["napari_mvh_slide"].path)
    assert (shown(), len(viewer.layers), reviewing.turning.angle.value()) == (alone, 3, 90)


def test_one_slide_shows_at_a_time_without_the_panel(qtbot, viewer, nests_slide, clear_slide):
    for slide in (nests_slide[0], clear_slide):
        viewer.open(slide, plugin="napari-mvh")
    qtbot.waitUntil(lambda: [layer.visible for layer in viewer.layers] == [False, True])
