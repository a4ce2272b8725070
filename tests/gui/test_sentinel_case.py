"""A case of real sentinel nodes, read with clicks and keys from its slides to the filed report."""

import shutil

import pytest
import shapely
from pypdf import PdfReader
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication
from scipy.spatial.distance import pdist

from tests.gui.clicks import LEFT, cells, click, click_row, open_panel, press, settle, type_into
from tests.gui.test_second_opinion import drop, wait
from tests.gui.test_slide_table import choose_stain, type_in_cell

SLIDES = {"first": "occult-he", "second": "occult-cytokeratin", "third": "benign"}
# These are model-labelled. The benign slide has four nodes, and the other two show a fifth.
ON_THE_HE = shapely.box(1830, 3145, 1930, 3350)
ON_THE_CYTOKERATIN = shapely.box(2150, 4312, 2338, 4530)


def pick(qtbot, box, text):
    click(qtbot, box)
    index = box.model().index(box.findText(text, Qt.MatchFlag.MatchContains), 0)
    assert index.isValid()
    qtbot.wait(QApplication.doubleClickInterval())  # Qt ignores a release so soon after the list has opened.
    qtbot.mouseClick(box.view().viewport(), LEFT, pos=box.view().visualRect(index).center())


def go_to(qtbot, panel, name):
    qtbot.mouseClick(panel.tabs.tabBar(), LEFT, pos=panel.tabs.tabBar().tabRect(0).center())
    click_row(qtbot, panel.listing.table, [row.slide for row in panel.listing.table.rows].index(f"H27-1/{name}"))
    settle(qtbot, panel)
    assert panel.worklist.open_name == f"H27-1/{name}"


def judge(qtbot, viewer, panel, is_tumour):
    """Go through the findings with the keys, and return the longest diameter of those accepted, in mm."""
    click(qtbot, panel.findings.table)
    click_row(qtbot, panel.findings.table, 0)
    for _ in list(panel.current.rois):
        press(qtbot, viewer, Qt.Key.Key_Y if is_tumour(panel.current.selected.outline) else Qt.Key.Key_W)
    assert "open" not in {roi.state for roi in panel.current.rois}
    accepted = [roi.outline for roi in panel.current.rois if roi.state == "accepted"]
    longest_px = max((pdist(shapely.get_coordinates(outline)).max() for outline in accepted), default=0)
    return longest_px * panel.current.frame.pixel_um[0] / 1000


def report(qtbot, panel, choose, path):
    choose(path)
    click(qtbot, panel.case.report_button)
    settle(qtbot, panel)
    pages = [page.extract_text() for page in PdfReader(path).pages]
    first_page = dict(line.strip().split(": ", 1) for line in pages[0].splitlines() if ": " in line)
    return first_page, "".join(pages).replace("\n", " ")


@pytest.mark.slow
def test_a_sentinel_case_is_read_signed_amended_and_handed_over(
    qtbot, viewer, panel, make_napari_viewer, choose, answers, data, tmp_path, monkeypatch
):
    (ward := tmp_path / "ward" / "H27-1").mkdir(parents=True)
    for name, source in SLIDES.items():
        shutil.copy(data / f"atlas/nodes/{source}.tif", ward / f"{name}.tif")
    answers.give = [True] * 9
    panel.models.names.setCurrentText("lymph-node")
    choose(ward.parent)
    click(qtbot, panel.folder_button)
    settle(qtbot, panel)
    go_to(qtbot, panel, "first")

    # Colours alone do not make a slide cytokeratin, so the case has no stage until the reviewer says so.
    assert [row[3] for row in cells(panel.case.table.table)] == ["H&E?", "other stain?", "H&E?"]
    assert panel.worklist.open_case.stage is None
    for row, block in enumerate(("A1", "A1", "A2")):
        type_in_cell(qtbot, panel, row, 1, block)
    choose_stain(qtbot, panel, 1, "cytokeratin")
    settle(qtbot, panel)

    # The cytokeratin slide's first finding is the cluster, and it is pointed to on the H&E.
    go_to(qtbot, panel, "second")
    assert panel.analysis.card.name == "cytokeratin"
    press(qtbot, viewer, Qt.Key.Key_N)
    assert ON_THE_CYTOKERATIN.contains(panel.current.selected.outline.centroid)
    click(qtbot, panel.surroundings.side_button)
    qtbot.waitUntil(lambda: bool(panel.side.settled and panel.side.view and panel.side.view.pointer), timeout=60_000)
    assert ON_THE_HE.distance(panel.side.view.pointer.outline.centroid) < 100

    # Every slide is judged.
    click(qtbot, panel.surroundings.side_button)
    sizes_mm = []
    truths = {"second": lambda _: True, "first": ON_THE_HE.intersects, "third": lambda _: False}
    for name, is_tumour in truths.items():
        go_to(qtbot, panel, name)
        sizes_mm.append(judge(qtbot, viewer, panel, is_tumour))
        click(qtbot, panel.findings.conclusion.finished)
    assert 0.2 < max(sizes_mm) < 0.4

    # The case is signed.
    form = panel.case.particulars
    pick(qtbot, form.procedure, "sentinel")
    pick(qtbot, form.sentinel, "all")
    pick(qtbot, form.side, "left")
    type_into(qtbot, form.accession.line, "H27-0001")
    type_into(qtbot, panel.case.reviewer.line, "Ada")
    answers.clear()
    click(qtbot, panel.case.sign_button)
    settle(qtbot, panel)
    assert answers == []
    synopsis, text = report(qtbot, panel, choose, tmp_path / "signed.pdf")
    counts = [said for element, said in synopsis.items() if element.startswith("Nodes with")]
    assert (synopsis["Total nodes examined"], synopsis["Sentinel nodes examined"]) == ("5", "5")
    assert (counts, synopsis["pN category (AJCC 8)"]) == (["0", "1", "0"], "pN1mi(sn)")
    assert float(synopsis["Largest deposit"].removesuffix(" mm")) == pytest.approx(max(sizes_mm), abs=0.006)
    assert (synopsis["Laterality"], synopsis["Accession number"], "Signed report" in text) == ("left", "H27-0001", True)

    # An amendment needs a reason, which the report lists.
    pick(qtbot, form.timing, "neoadjuvant")
    click(qtbot, panel.case.sign_button)
    settle(qtbot, panel)
    assert "reason" in panel.case.job.error.text()
    type_into(qtbot, panel.case.reason.line, "Chemotherapy came first")
    click(qtbot, panel.case.sign_button)
    settle(qtbot, panel)
    synopsis, text = report(qtbot, panel, choose, tmp_path / "amended.pdf")
    assert synopsis["pN category (AJCC 8)"] == "ypN1mi(sn)"
    assert ("Amended by Ada" in text, "Chemotherapy came first" in text) == (True, True)

    # A colleague who has only the slides gets the same outlines, blocks and stains.
    choose(handed := tmp_path / "H27-1.mvhcase")
    click(qtbot, panel.opinions.send_button)
    wait(qtbot, panel)
    monkeypatch.setenv("NAPARI_MVH_HOME", str(tmp_path / "colleague"))
    colleague = open_panel(make_napari_viewer(show=True))
    colleague.models.names.setCurrentText("lymph-node")
    choose(shutil.copytree(ward, tmp_path / "their slides"))
    drop(colleague, handed)
    wait(qtbot, colleague)
    assert [(row[1], row[3]) for row in cells(colleague.case.table.table)][1] == ("A1", "cytokeratin")
    assert [roi.outline.intersects(ON_THE_HE) for roi in colleague.current.rois if roi.state == "accepted"] == [True]
    assert colleague.worklist.open_case.category == "ypN1mi(sn)"
