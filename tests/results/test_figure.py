"""Pictures for reports, measured in their own pixels."""

import numpy as np
import pytest
import shapely

from napari_mvh.regions.roi import Roi
from napari_mvh.results.reports.figure import Figure
from napari_mvh.slides.opening import open_slide
from tests.helpers import write_tiff

RED, GREEN = (255, 0, 0), (0, 255, 0)


def places_of(pixels, colour):
    return np.argwhere(np.abs(pixels.astype(int) - colour).max(2) < 60)[:, ::-1] + 0.5


@pytest.mark.parametrize("linear", [[(0.3, 0), (0, 0.3)], [(-0.18, 0.24), (0.24, 0.18)], [(0, -1.5), (1.5, 0)]])
def test_an_outline_lies_on_its_tissue_and_the_scale_bar_is_true_in_any_view(tmp_path, linear):
    pixels = np.full((2000, 2000, 3), 255, np.uint8)
    pixels[700:800, 1100:1300] = RED
    to_picture = np.c_[linear, (320, 200) - np.array(linear) @ (1200, 750)]
    with open_slide(write_tiff(tmp_path / "box.tif", pixels)) as slide:
        figure = Figure(slide, to_picture, (600, 500), (0.5, 0.5), 20)
    figure.draw(Roi(shapely.box(1090, 690, 1310, 810), colour=GREEN, state="accepted"), "1")
    picture = figure.finished()
    for colour in (RED, GREEN):
        assert places_of(picture, colour).mean(0) == pytest.approx((320, 200), abs=1)
    black = places_of(picture, (0, 0, 0))
    bar_px = (black[:, 1] == black[:, 1].max()).sum()
    scale = np.hypot(*linear[0])
    assert bar_px * 0.5 / scale == pytest.approx(200 if scale < 1 else 50, rel=0.01)
