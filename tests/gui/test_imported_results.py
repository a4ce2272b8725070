import numpy as np
import shapely

from tests.features.foreign import off_grid_features, write_clam
from tests.gui.clicks import MPP, settle
from tests.helpers import HERE, run_cli


def test_another_tools_overlapping_tiles_are_shown_on_their_pixels(qtbot, viewer, panel, corner_slide, tmp_path):
    slide, nest = corner_slide
    features, coords = off_grid_features(slide)
    file = write_clam(tmp_path, slide.stem, features, coords, 64)
    assert run_cli("analyse", *HERE, file, "--slides", slide, "--model", "phantom", "--out", tmp_path / "out") == 0
    panel.open(tmp_path / "out" / slide.stem)
    settle(qtbot, panel)
    heatmap = viewer.layers["Heatmap: tumour"]

    def in_slide_pixels(cells):
        return (cells * heatmap.scale + heatmap.translate)[:, ::-1] / MPP + 0.5

    covered = in_slide_pixels(np.argwhere(heatmap.data > 0))
    np.testing.assert_allclose([covered.min(0), covered.max(0)], [coords.min(0), coords.max(0) + 64], atol=2)
    assert shapely.Point(in_slide_pixels(np.argwhere(heatmap.data > 0.5)).mean(0)).distance(nest.centroid) < 16
    assert len(panel.current.rois) == 1
