"""Real nodes in the panel: their outlines, their count, and their experts."""

import numpy as np
import tifffile
from qtpy.QtCore import Qt

from tests.gui.clicks import cells, click, open_and_analyse, settle
from tests.helpers import write_tiff


def test_two_levels_of_a_positive_node_become_one_with_a_click(qtbot, viewer, panel, choose, data, tmp_path):
    node = tifffile.imread(data / "atlas/nodes/macrometastasis.tif")[400:1500, 600:1800]
    gap = np.full((1100, 500, 3), 243, np.uint8)
    slide = write_tiff(tmp_path / "levels.tif", np.hstack([node, gap, node]), mpp=1.008)
    nodes = panel.case.nodes

    def says(text):
        qtbot.waitUntil(lambda: text in panel.findings.deposit.text(), timeout=30_000)

    panel.models.names.setCurrentText("lymph-node")
    open_and_analyse(qtbot, panel, choose, slide)
    says("2 of 2 nodes positive")
    assert (viewer.layers["Nodes"].nshapes, nodes.count.value(), nodes.positive.value()) == (2, 2, 2)
    assert {row[0].partition("\n")[0][-6:] for row in cells(panel.findings.table)} >= {"node 1", "node 2"}

    click(qtbot, nodes.count)  # which brings its tab to the front
    qtbot.keyClick(nodes.choices[1], Qt.Key.Key_Down)
    says("1 of 1 node positive")
    settle(qtbot, panel)
    assert list(viewer.layers["Nodes"].text.values) == ["Node 1", "Node 2: same as 1"]
    qtbot.keyClick(nodes.count, Qt.Key.Key_Up)
    says("1 to 2 of 2 nodes positive")  # Nothing says which of the deposits share a node.

    click(qtbot, panel.maps.switches["Experts"])
    settle(qtbot, panel)
    experts = panel.maps.experts
    named = {button.text().partition(":")[0]: number for number, button in experts.buttons.items()}
    shown = viewer.layers["Experts"]
    for name, (x, y) in {
        "Mostly lymphoid tissue": (720, 640),
        "Mostly tumour": (600, 400),
        "Mostly fat": (1100, 150),
    }.items():
        assert shown.get_value((y * 1.008, x * 1.008), world=True) == named[name] + 1
        assert experts.gallery.tiles[f"Expert {named[name]}"]
