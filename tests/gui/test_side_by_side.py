"""Side by side and the snapshot, on made-up sections whose true alignment is known."""

import numpy as np
import pytest
import shapely
from PIL import Image
from qtpy.QtCore import QPoint

from napari_mvh.regions.roi import Roi
from napari_mvh.results.store.review_file import SlideGeometry
from napari_mvh.results.store.review_store import ReviewStore
from napari_mvh.slides.files.keys import slide_key_of
from tests.gui.clicks import LEFT, canvas_of, click
from tests.slides.sections import MPP, at, node, pose, write_section

LEFT_POSES = pose(140, 140), pose(410, 140), pose(680, 140)
RIGHT_POSES = pose(420, 150, 130, mirrored=True), pose(140, 160, 250, mirrored=True)
SPOT = (100, 150)
RED = (255, 0, 0)


def wait(qtbot, panel):
    qtbot.wait(20)
    qtbot.waitUntil(lambda: panel.side.settled, timeout=60_000)


def show_beside(qtbot, panel, choose, first, second):
    panel.open(first)
    click(qtbot, panel.surroundings.overview_button)
    click(qtbot, panel.surroundings.side_button)
    choose(second)
    click(qtbot, panel.side.controls.other_button)
    wait(qtbot, panel)


def look_at(qtbot, viewer, panel, point):
    viewer.scene.camera.center, viewer.scene.camera.zoom = tuple(panel.current.frame.to_world(point)), 0.2
    wait(qtbot, panel)


def middle(panel):
    view = panel.side.view
    return view.on_slide(np.array(view.size) / 2)


def likeness(left, right):
    """The correlation of two pictures' red channels, in the square at their middle."""
    sides = [(picture, picture.shape[1] // 2) for picture in (left, right)]
    squares = [p[(len(p) - side) // 2 :, side // 2 :, 0][:side, :side] for p, side in sides]
    small = [np.asarray(Image.fromarray(square).resize((24, 24), Image.Resampling.BOX)).ravel() for square in squares]
    return np.corrcoef(small)[0, 1]


def grabbed(widget):
    return np.asarray(Image.fromqpixmap(widget.grab()).convert("RGB"))


def pull(qtbot, side, step):
    start = side.rect().center()
    qtbot.mousePress(side, LEFT, pos=start)
    qtbot.mouseMove(side, start + step)
    qtbot.mouseRelease(side, LEFT, pos=start + step)


@pytest.mark.slow
def test_the_second_slide_follows_piece_by_piece_and_findings_are_pointed_to(qtbot, viewer, panel, choose, tmp_path):
    first = write_section(tmp_path / "he.tif", (820, 280), [(node(i, 0), LEFT_POSES[i]) for i in range(3)])
    nodes = [(node(i, 1, is_immunostain=True), RIGHT_POSES[i]) for i in range(2)]
    second = write_section(tmp_path / "ck.tif", (580, 300), nodes, finer=2)
    cluster = Roi(shapely.Point(2 * at(RIGHT_POSES[1], SPOT)).buffer(10), "Tumor", colour=RED, state="accepted")
    store = ReviewStore(slide_key_of(second))
    store.save(store.read().changing([], [cluster]), SlideGeometry())
    show_beside(qtbot, panel, choose, first, second)
    side, controls = panel.side, panel.side.controls

    for here, there in zip(LEFT_POSES, RIGHT_POSES, strict=False):
        click(qtbot, panel.turning.right_button)
        look_at(qtbot, viewer, panel, at(here, (128, 128)))
        assert controls.status.text() == "Lined up."
        assert middle(panel) == pytest.approx(2 * at(there, (128, 128)), abs=8)
        assert likeness(grabbed(canvas_of(viewer)), grabbed(side)) > 0.5
    look_at(qtbot, viewer, panel, at(LEFT_POSES[2], SPOT))
    assert "not found" in controls.status.text()

    click(qtbot, controls.next_button)
    wait(qtbot, panel)
    ring = side.pointer.layer.data[:, 0, ::-1]
    assert ring.mean(0) == pytest.approx(at(LEFT_POSES[1], SPOT), abs=4)
    assert middle(panel) == pytest.approx(2 * at(RIGHT_POSES[1], SPOT), abs=4)
    assert (grabbed(side) == RED).all(2).any()

    panel.current.change([], [Roi(shapely.Point(at(LEFT_POSES[1], (150, 100))).buffer(5), "Tumor")])
    wait(qtbot, panel)
    assert side.view.pointer.outline.centroid.coords[0] == pytest.approx(2 * at(RIGHT_POSES[1], (150, 100)), abs=8)
    assert not len(side.pointer.layer.data)
    qtbot.mouseClick(side, LEFT, pos=side.rect().center())
    wait(qtbot, panel)
    assert (side.second.selected.colour, panel.current.selected) == (RED, None)

    speck = Roi(shapely.Point(at(LEFT_POSES[0], SPOT)).buffer(1), "Tumor")
    panel.current.change([], [speck])
    panel.current.frame.fly_to(viewer, speck.outline.bounds, least_px=10)
    wait(qtbot, panel)
    assert shapely.transform(shapely.box(0, 0, *side.view.size), side.view.on_slide).contains(side.view.pointer.outline)

    look_at(qtbot, viewer, panel, at(LEFT_POSES[1], (128, 128)))
    choose(tmp_path / "board.png")
    click(qtbot, panel.snapshot)
    qtbot.waitUntil(panel.snapshot.isEnabled, timeout=60_000)
    with Image.open(tmp_path / "board.png") as saved:
        assert (max(saved.size) >= 3000, round(saved.info["dpi"][0]), set(saved.info)) == (True, 300, {"dpi"})
        left, right = np.array_split(np.asarray(saved), 2, axis=1)
    assert likeness(left, grabbed(canvas_of(viewer))) > 0.8
    assert likeness(left, right) > 0.5
    assert [(half == RED).all(2).any() for half in (left, right)] == [False, True]


def test_slides_that_do_not_match_are_lined_up_by_hand(qtbot, viewer, panel, choose, tmp_path):
    slides = (write_section(tmp_path / f"{i}.tif", (280, 280), [(node(i, 0), pose(140, 140))]) for i in (3, 4))
    show_beside(qtbot, panel, choose, *slides)
    side, controls = panel.side, panel.side.controls
    panel.current.change([], [Roi(shapely.Point(160, 140).buffer(5), "Tumor")])
    look_at(qtbot, viewer, panel, np.array([140.0, 140]))
    assert "do not match" in controls.status.text()
    assert (side.view.pointer, side.views()[1].caution) == (None, "Not lined up")

    step = 80 / viewer.scene.camera.zoom / MPP
    pull(qtbot, side, QPoint(0, -80))
    assert panel.current.frame.to_slide(viewer.scene.camera.center) == pytest.approx((140, 140 + step))
    click(qtbot, controls.together)
    pull(qtbot, side, QPoint(0, 80))
    click(qtbot, controls.turn_buttons["↻ 90°"])
    wait(qtbot, panel)

    assert controls.status.text() == "Lined up by hand."
    assert middle(panel) == pytest.approx((140, 140))
    # The finding is up and to the right on the screen. After a clockwise turn, the screen's up is the slide's left.
    assert side.view.pointer.outline.centroid.coords[0] == pytest.approx((140 - step, 140 - 20), abs=0.1)
    click(qtbot, controls.reset_button)
    wait(qtbot, panel)
    assert middle(panel) == pytest.approx((140, 140 + step))
