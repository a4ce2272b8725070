"""The Case tab, with clicks and keys, on a case that release 0.2.0 signed off as pN1mi with 1 of 3 nodes."""

import shutil
from pathlib import Path

import pytest
import shapely
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication

from napari_mvh.regions.roi import COUNT_CLASS, Roi
from tests.gui.clicks import click, settle, type_into

SIGNED = Path(__file__).parents[1] / "stored/0.2/signed"


@pytest.fixture
def case(qtbot, panel, choose, tmp_path):
    lab = shutil.copytree(SIGNED, tmp_path / "lab")
    panel.open(lab / "results")
    settle(qtbot, panel)
    choose(lab / "slides/H1_A1.tif")  # The results remember the folder in which they were made.
    panel.worklist.choose("H1_A1")
    settle(qtbot, panel)
    return panel.case


def pick(qtbot, box, text):
    click(qtbot, box.parent())  # which brings its tab to the front
    qtbot.keyClicks(box, text)


def test_a_signed_case_is_amended_with_a_reason_and_copied(qtbot, panel, case, answers):
    def says(text):
        qtbot.waitUntil(lambda: text in case.line.text())

    def copied():
        click(qtbot, case.copy_button)
        settle(qtbot, panel)
        return QApplication.clipboard().text()

    says("Case H1 is signed off as pN1mi, with 1 of 3 nodes positive.")
    height = case.line.height()
    pick(qtbot, case.particulars.procedure, "sentinel")
    pick(qtbot, case.particulars.timing, "after")
    pick(qtbot, case.particulars.sentinel, "all")
    pick(qtbot, case.particulars.extension, "present")
    type_into(qtbot, case.particulars.extension_size, "3")
    type_into(qtbot, case.particulars.patient.line, "<b>Doe</b>")
    says("has changed since it was signed, and is ypN1mi(sn).")
    assert case.line.height() == height

    # The slide has two nodes, and nothing says which of them holds these cells.
    cells = Roi(shapely.MultiPoint([(5 + 2 * each, 5) for each in range(201)]), COUNT_CLASS, state="accepted")
    panel.current.change([], [cells])
    settle(qtbot, panel)
    counts = case.block_counts
    assert "1 to 2 of 2 nodes" in counts.question.text()
    macro, micro, _ = counts.counts.values()
    type_into(qtbot, micro, "0")
    click(qtbot, counts.confirm_button)
    assert "shows more nodes with micrometastasis" in counts.error.text()
    type_into(qtbot, micro, "2")
    click(qtbot, counts.confirm_button)
    qtbot.waitUntil(lambda: panel.worklist.open_case.positive_nodes == 2)
    assert (counts.question.text(), macro.value()) == ("", 0)

    type_into(qtbot, case.reviewer.line, "B")
    click(qtbot, case.sign_button)
    settle(qtbot, panel)
    assert (case.job.error.text(), len(panel.worklist.open_case.record.sign_offs)) == (
        "Enter the reason for the change first.",
        1,
    )
    type_into(qtbot, case.reason.line, "Cells counted")
    answers.give = [True]  # Counting took the tick "Reviewed" away.
    click(qtbot, case.sign_button)
    says("Case H1 is signed off as ypN1mi(sn), with 2 of 3 nodes positive.")
    text = copied()
    lines = ("Patient: <b>Doe</b>", "Sentinel nodes examined: 3", "Size of extranodal extension: 3 mm", "cells): 2")
    assert all(f"{line}\n" in text for line in lines)
    assert all(part in text for part in ("Signed off by B", "Reason: Cells counted", "1 of 3 nodes positive"))

    # A category against the outlines counts, and is said. The block's count no longer fits, and is asked for again.
    qtbot.keyClick(case.nodes.elsewhere, Qt.Key.Key_End)
    says("ypN1a(sn)")
    assert all(part in case.warnings.text() for part in ("is set to macrometastasis, but", "has changed since"))

    # A message stays with its case.
    copied()
    assert case.job.status.text() == "Copied the unsigned synopsis."
    panel.worklist.set_rule("{case}")
    assert (panel.worklist.open_case.name, case.job.status.text()) == ("H1_A1", "")
