"""A case goes from Ada to Ben and back. Each has a user's folder, and Ben has renamed copies of the slides."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import ANY

import pytest
import shapely

from napari_mvh.cohorts.stains import Stain
from napari_mvh.errors import StorageError
from napari_mvh.progress import finish
from napari_mvh.regions.roi import COUNT_CLASS, Roi
from napari_mvh.results.cases.grouping import cases_of
from napari_mvh.results.opinions.outline_pairs import pairs_of
from napari_mvh.results.opinions.wording import in_brief
from napari_mvh.results.store.opinion_file import read_opinion
from napari_mvh.results.store.result_store import ResultStore
from napari_mvh.results.store.window_store import WindowStore
from napari_mvh.slides.files.keys import slide_key_of
from napari_mvh.slides.phantom import draw_phantom, write_pyramid
from napari_mvh.workflows.worklist.comparing import open_disagreements, second_opinions
from napari_mvh.workflows.worklist.entry import edit_review, load, read_entry
from napari_mvh.workflows.worklist.grouping import group_listing, rule_for
from napari_mvh.workflows.worklist.listing import list_folder
from napari_mvh.workflows.worklist.receiving import receive_case
from napari_mvh.workflows.worklist.sending import send_case

RELEASE = Path(__file__).parents[1] / "stored/0.2"
SMALL = Roi(shapely.box(0, 0, 40, 40), "tumour", state="accepted")
ARROW = Roi(shapely.Point(5, 90), "arrow", state="accepted", tail=(30, 40))
CELLS = Roi(shapely.MultiPoint([(1, 1), (9, 2), (4, 8)]), COUNT_CLASS, state="accepted")


class Person:
    def __init__(self, name, root, folder, monkeypatch):
        self.name, self.root, self.folder, self._monkeypatch = name, root, folder, monkeypatch

    def open(self):
        """Act as this person, and list their folder as the window does."""
        self._monkeypatch.setenv("NAPARI_MVH_HOME", str(self.root / "home"))
        self.listing = finish(list_folder(self.folder))
        self.entries = {entry.name: read_entry(entry) for entry in self.listing.entries}
        readings = [entry.as_read for entry in self.entries.values()]
        grouping = group_listing(self.listing, rule_for(self.listing))
        self.cases = cases_of(grouping, readings, self.listing.records.with_record)
        self.listing.records.save()
        self.case = max(self.cases, key=lambda case: len(case.slides))
        return self

    def rois(self, slide):
        analysis, review, _ = load(self.open().entries[slide])
        return review.rois(analysis)

    def change(self, slide, removed=(), added=(), **remarks):
        edit_review(self.open().entries[slide], lambda review, _: review.changing(removed, added).remarking(**remarks))

    def record(self, *, sign=False, **values):
        case = self.open().case
        self.listing.records.write(case, case.signed(self.name, "pN0", "Seen again") if sign else None, **values)
        self.listing.records.save()

    def send(self):
        path = self.root / f"{len(list(self.root.glob('*.mvhcase')))}.mvhcase"
        finish(send_case(path, self.open().case, self.entries, {}, self.name))
        return path

    def receive(self, path):
        return finish(receive_case(path, self.open().folder))

    def compared(self):
        (comparison,) = second_opinions(self.open().case, self.entries, {})
        return comparison

    def listed(self):
        found = self.compared()
        return {(found.slide_of(each), each.subject): each for each in found.disagreements}

    def files(self):
        return {path: path.read_bytes() for path in self.open().root.rglob("*") if path.is_file()}


@pytest.fixture
def ada(tmp_path, monkeypatch):
    """She has a folder of results, with a case that she signed off."""
    root = shutil.copytree(RELEASE / "signed", tmp_path / "Ada's lab")
    return Person("Ada", root, root / "results", monkeypatch)


@pytest.fixture
def ben(tmp_path, monkeypatch):
    """He has only the slides, and one of another patient."""
    (folder := tmp_path / "ben/slides").mkdir(parents=True)
    for source, name in (("H1_A1", "x"), ("H1_A2", "y")):
        shutil.copy(RELEASE / f"signed/slides/{source}.tif", folder / f"{name}.tif")
    write_pyramid(folder / "z.tif", draw_phantom(5, 128, 128, 0).pixels)
    return Person("Ben", folder.parent, folder, monkeypatch)


def give_results(ben):
    for name, original in (("x", "H1_A1"), ("y", "H1_A2")):
        slide = ben.open().folder / f"{name}.tif"
        analysis = ResultStore(RELEASE / "signed/results" / original).latest()
        WindowStore(slide_key_of(slide)).save(replace(analysis, source=slide))


def outlines(rois):
    return sorted((round(roi.outline.area), roi.class_name, roi.state, roi.comment, roi.tail or ()) for roi in rois)


@pytest.mark.parametrize("has_results", [False, True])
def test_a_colleague_gets_all_outlines_and_decisions_on_renamed_slides(ada, ben, has_results):
    ada.change("H1_A2", added=[SMALL, ARROW, CELLS], node="B7", level="2", stain=Stain.HE, conclusion="tumour")
    ada.record(side="left", patient="Jane Roe", accession="S27-4820913")
    file = ada.send()
    assert not any(word in file.read_text() for word in ("Jane", "4820913", "lab", ".tif", str(ada.root.parent)))
    if has_results:
        give_results(ben)
    assert ben.receive(file).slides == ("x", "y")
    assert outlines(ben.rois("x")) == outlines(ada.rois("H1_A1")) != []
    assert outlines(ben.rois("y")) == outlines([SMALL, ARROW, CELLS])
    assert [(case.name, len(case.slides)) for case in ben.open().cases] == [("H1", 2), ("z", 1)]
    second = ben.case.slides[1]
    assert (second.block_name, second.level, second.remarks.stain, second.is_reviewed) == ("B7", "2", Stain.HE, False)
    assert (ben.case.record.side, ben.case.record.conclusion, ben.case.record.sign_offs) == ("left", "", ())
    assert ben.case.category == (ada.open().case.category if has_results else None)
    assert set(ben.listed()) == {("", "Comment")}
    before = ben.files()
    assert not ben.receive(file).has_changed_the_list
    assert ben.files() == before


def test_a_signed_category_that_an_amendment_has_outdated_is_not_sent_as_the_conclusion(ada):
    assert read_opinion(ada.send()).particulars.conclusion == "pN1mi"
    ada.change("H1_A1", removed=ada.rois("H1_A1"))
    opinion = read_opinion(ada.send())
    assert (opinion.category, opinion.particulars.conclusion, opinion.is_signed_off) == ("pN0", "", False)


def test_a_disagreement_is_open_until_it_is_answered(ada, ben):
    give_results(ben)
    ben.receive(ada.send())
    ben.change("y", added=[SMALL])
    ada.receive(ben.send())
    assert open_disagreements(ada.open().case, ada.entries, {}) == ["1 disagreement with Ben to settle, under Opinion."]
    ada.compared().keep_mine(ada.listed()["H1_A2", "Only they have it"])
    assert open_disagreements(ada.open().case, ada.entries, {}) == []


def test_the_answer_amends_nothing_and_lists_each_disagreement(ada, ben):
    give_results(ben)
    ben.receive(ada.send())
    rejected = [replace(roi, state="rejected") for roi in ben.rois("x")]
    ben.change("x", ben.rois("x"), rejected, conclusion="normal", comment="A naevus")
    ben.change("y", added=[SMALL], nodes=3)
    ben.record(conclusion="pN0(i+)", side="right")
    answer = ben.send()
    before = outlines(ada.rois("H1_A1"))
    ada.receive(answer)
    assert (ada.open().case.is_signed_off, outlines(ada.rois("H1_A1"))) == (True, before)
    assert "2 of 2 slides not reviewed" in in_brief(ada.compared().theirs)
    listed = ada.listed()
    assert {subject for slide, subject in listed if slide == "H1_A1"} >= {"Decision", "Conclusion", "Comment"}
    assert {subject for slide, subject in listed if slide == "H1_A2"} == {"Only they have it", "Nodes"}
    category = listed["", "pN category (AJCC 8)"]
    assert (category.mine, category.theirs, category.can_be_taken) == ("pN1mi", "pN0(i+)", False)
    assert {("", "Total nodes examined"), ("", "Side"), ("", "Conclusion")} <= listed.keys()

    ada.compared().keep_mine(listed["", "Side"])
    assert ada.compared().standing(ada.listed()["", "Side"]) == "Kept mine"
    assert ada.open().case.is_signed_off
    comparison = ada.compared()
    for each in comparison.disagreements:
        if slide := comparison.slide_of(each):
            edit_review(ada.entries[slide], lambda review, _, each=each: each.taken_into(review))
    assert set(ada.listed()) == {("", "Side"), ("", "Conclusion")}
    assert (ada.case.category, ada.case.is_signed_off, len(ada.case.record.sign_offs)) == ("pN0(i+)", False, 1)
    shutil.rmtree(ada.root / "home")
    assert ada.compared().theirs.by == "Ben"


def test_work_on_both_sides_is_compared_and_never_replaced(ada, ben):
    own = Roi(shapely.affinity.scale(ada.rois("H1_A1")[0].outline, 0.7, 0.7), "Tumor", state="accepted")
    ben.change("x", added=[own], stain=Stain.CYTOKERATIN)
    ada.change("H1_A2", added=[SMALL], stain=Stain.HE)
    ada.change("H1_A1", stain=Stain.HE)
    assert "Your own work on 1 slide is unchanged" in ben.receive(ada.send()).message
    assert (outlines(ben.rois("x")), ben.listed()["x", "Stain"].theirs) == (outlines([own]), "H&E")
    ada.change("H1_A2", [SMALL], [replace(SMALL, class_name="normal")])
    ben.receive(ada.send())
    assert (ben.rois("y")[-1].class_name, ben.listed()["y", "Class"].mine[:6]) == ("tumour", "tumour")
    ada.change("H1_A2", added=[late := Roi(shapely.box(100, 0, 130, 30), "tumour", state="accepted")])
    ada.receive(ben.send())
    listed, comparison = ada.listed(), ada.compared()
    assert listed["H1_A2", "Only I have it"].outcome == replace(late, state="rejected", score=ANY, colour=ANY)
    assert [comparison.standing(listed[each]) for each in (("H1_A2", "Only I have it"), ("H1_A1", "Size"))] == [
        "Mine is newer",
        "",
    ]
    assert "could not be compared" in comparison.caveat


def test_a_colleagues_own_signed_case_stays_as_it_is(ada, ben):
    ben.record(sign=True)
    assert [slide.name for slide in ben.case.slides] == ["x"]
    ben.receive(ada.send())
    assert ben.rois("x") == []
    assert [case.is_signed_off for case in ben.cases if case.name == "x"] == [True]


def test_a_deleted_finding_arrives_as_rejected(ada, ben):
    deposit, *others = ada.rois("H1_A1")
    ada.change("H1_A1", [deposit, *(roi for roi in others if roi.source == "person")])
    give_results(ben)
    ben.receive(ada.send())
    rejected = [roi.outline.area for roi in ben.rois("x") if roi.state == "rejected"]
    assert rejected == [pytest.approx(deposit.outline.area)]


def test_a_finding_that_was_redrawn_much_smaller_differs_in_size_alone(ada, ben):
    ben.receive(ada.send())
    deposit = ben.rois("x")[0]
    ben.change("x", [deposit], [deposit.redrawn(deposit.outline.buffer(-80))])
    ada.receive(ben.send())
    assert [each.subject for each in ada.compared().disagreements] == ["Size"]


def test_missing_and_different_slides_are_named_and_another_patient_is_kept_apart(ada, ben):
    file = ada.send()
    (ben.folder / "y.tif").rename(ben.root / "y.tif")
    assert ben.receive(file).message.startswith("Not in this folder: H1_A2.")
    (ben.folder / "z.tif").rename(ben.folder / "H1_A2.tif")
    assert ben.receive(file).message == "The slide of this name here is not the one that they saw: H1_A2."
    assert ben.rois("H1_A2") == []
    (ben.root / "y.tif").rename(ben.folder / "y.tif")
    ben.receive(file)
    assert [slide.name for slide in ben.open().case.slides] == ["x", "y"]


def test_a_case_of_the_same_name_is_not_joined(ada, ben):
    (ben.folder / "z.tif").rename(ben.folder / "H1.tif")
    ben.receive(ada.send())
    assert [(case.name, len(case.slides)) for case in ben.open().cases] == [("H1", 1), ("H1 (2)", 2)]


def test_a_file_that_cannot_be_used_is_named_with_the_cause_and_changes_nothing(ada, ben):
    good = ada.send()
    text = good.read_text()
    with pytest.raises(StorageError, match="the file that you sent"):
        ada.receive(good)
    before = ben.files()
    for content, cause in (
        (text[:-40], "is damaged"),
        (text.replace("accepted", "rejected"), "is damaged"),
        (text.replace('"format_version":1', '"format_version":2'), "Upgrade"),
        ((RELEASE / "signed.geojson").read_text(encoding="utf-8"), "is not a case file"),
        ("", "is not a case file"),
        ("[" * 100_000, "is not a case file"),
    ):
        (bad := ada.root / "bad.mvhcase").write_text(content, encoding="utf-8")
        with pytest.raises(StorageError, match=f"bad.mvhcase.*{cause}"):
            ben.receive(bad)
    with bad.open("wb") as file:
        file.truncate(101 << 20)
    with pytest.raises(StorageError, match="larger than"):
        ben.receive(bad)
    assert ben.files() == before
    bad.write_text(json.dumps(json.loads(text), indent=1), encoding="utf-8-sig", newline="\r\n")
    assert read_opinion(bad) == read_opinion(good)


def test_outlines_pair_with_their_like():
    large = replace(SMALL, outline=shapely.box(0, 0, 100, 100))
    more_cells = replace(CELLS, outline=CELLS.outline | shapely.Point(20, 20))
    far = replace(SMALL, outline=shapely.box(99, 99, 140, 140))
    pairs = pairs_of([SMALL, large, CELLS], [far, large, more_cells, SMALL])
    assert pairs == [(SMALL, SMALL), (large, large), (CELLS, more_cells), (None, far)]
