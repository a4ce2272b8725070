"""The wand on a real node."""

import numpy as np

from napari_mvh.regions.wand import PICTURE_PX, Wand
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.reduced import picture_of


def test_a_click_on_a_small_nest_does_not_take_the_node_when_the_whole_slide_is_in_view(data):
    with open_slide(data / "atlas/nodes/macrometastasis.tif") as slide:
        pixels, box = picture_of(slide, (0, 0, slide.width, slide.height), PICTURE_PX)
    for click in np.array([(1069, 994), (3336, 4834), (4323, 3890)]):  # Each nest is under 0.2 mm across.
        outline = Wand(pixels, (0, 0), box.width / pixels.shape[1], slide.pixel_size[0], click).outline(click[None])
        assert 0.05 < np.sqrt(outline.area) * slide.pixel_size[0] / 1000 < 0.5
