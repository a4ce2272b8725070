"""Reviews and sign-offs are only ever added to. The lab starts from a case that release 0.2.0 signed off."""

import json
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_mvh
from napari_mvh.models.catalogue import find_model
from napari_mvh.progress import finish
from napari_mvh.regions.roi import Roi
from napari_mvh.results.cases.grouping import cases_of
from napari_mvh.results.remarks import now
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.results.store import history
from napari_mvh.results.store.review_file import SlideGeometry
from napari_mvh.results.store.review_store import ReviewStore
from napari_mvh.results.store.window_store import WindowStore
from napari_mvh.workflows.worklist.case_files import case_report
from napari_mvh.workflows.worklist.entry import Entry, edit_review, load, read_entry
from napari_mvh.workflows.worklist.exchange import export_rois, read_returns
from napari_mvh.workflows.worklist.grouping import first_rule, group_listing
from napari_mvh.workflows.worklist.listing import list_folder
from napari_mvh.workflows.worklist.working import read_through, work_through
from tests.helpers import SEEDED, read_json, read_rows

RELEASE = Path(__file__).parents[1] / "stored/0.2"
MODEL = RELEASE / "study/model.mvh"
RULER = Roi(shapely.LineString([(0, 0), (300, 400)]), "ruler", state="accepted")
DEPOSIT = Roi(shapely.box(0, 200, 500, 300), "tumour", state="accepted")


class Lab:
    """A folder of results that two reviewers share. Each has a user's folder of their own."""

    def __init__(self, folder, monkeypatch):
        self.folder = shutil.copytree(RELEASE / "signed", folder / "lab")
        self.results = self.folder / "results"
        self.is_read_only = False
        self._monkeypatch = monkeypatch
        (self.folder / "home").rename(self.folder / "A")
        self.act_as("A")
        replace_file = Path.replace

        def refuse_if_read_only(source, target):  # Permissions would not stop root.
            if self.is_read_only and self.results in target.parents:
                raise PermissionError(30, "Read-only file system")
            return replace_file(source, target)

        monkeypatch.setattr(Path, "replace", refuse_if_read_only)

    def act_as(self, reviewer):
        self.reviewer = reviewer
        self._monkeypatch.setenv("NAPARI_MVH_HOME", str(self.folder / reviewer))
        self._monkeypatch.setattr("napari_mvh.workflows.worklist.listing.cache_folder", lambda: self.folder / reviewer)

    def entry(self, name):
        return Entry(name, self.folder / f"slides/{name}.tif", self.results / name)

    def open(self):
        """Return the case as the window shows it, and its folder's records."""
        listing = finish(list_folder(self.results))
        readings = [entry.as_read for entry in finish(read_through(self.results, listing.entries))]
        (case,) = cases_of(group_listing(listing, first_rule(listing)), readings, listing.records.with_record)
        listing.records.save()
        return case, listing.records

    @property
    def case(self):
        return self.open()[0]

    def draw(self, name, *rois):
        return edit_review(self.entry(name), lambda review, _: review.changing([], rois))[1]

    def sign(self, conclusion):
        case, records = self.open()
        records.write(case, sign_off := case.signed(self.reviewer, conclusion))
        records.save()
        return sign_off

    def analyse(self, **options):
        options |= {"runtime": "torch", "workers": 0, "cases": "{case}_*"}
        napari_mvh.analyse_many(self.folder / "slides", self.results, MODEL, **options)
        return read_rows(self.results / "cases.csv")[0]

    def report(self):
        return finish(case_report(self.case, {name: self.entry(name) for name in ("H1_A1", "H1_A2")}, {}))


@pytest.fixture
def lab(tmp_path, monkeypatch):
    return Lab(tmp_path, monkeypatch)


@pytest.mark.parametrize("reviewer", ["A", "a colleague"])
def test_a_case_that_release_0_2_signed_is_still_signed(lab, reviewer):
    lab.act_as(reviewer)
    then = read_rows(lab.results / "cases.csv")[0]
    for entry in map(read_entry, map(lab.entry, ("H1_A1", "H1_A2"))):
        WindowStore(entry.key).open_results(entry.results)
    case = lab.case
    (signed,) = case.record.sign_offs
    assert (case.is_signed_off, case.record.comment, case.confirmed_stage) == (True, "Levels agree", then["stage"])
    assert (signed.by, signed.stage, signed.examined_nodes) == ("A", then["stage"], int(then["examined_nodes"]))
    assert signed.largest_deposit_mm == float(then["largest_deposit_mm"])
    assert "près de la capsule" in lab.report()


def test_a_sign_off_of_release_0_2_does_not_cover_a_ruler_that_came_before_it_was_first_read(lab):
    lab.draw("H1_A1", RULER)
    assert (lab.case.is_signed_off, lab.case.last_sign_off.by) == (False, "A")


@pytest.mark.parametrize("what", ["ruler", "comment"])
def test_a_ruler_or_a_comment_after_signing_is_an_amendment(lab, what):
    assert "Signed off by A" in lab.report()
    finding = load(lab.entry("H1_A1")).review.kept[0]
    lab.draw("H1_A1", RULER if what == "ruler" else replace(finding, comment="second look"))
    assert (lab.case.amendments, lab.case.confirmed_stage) == (["the review of H1_A1"], "pN1mi")
    assert ("Amended since it was signed off by A" in lab.report(), "Signed off by" in lab.report()) == (True, False)


def test_a_second_sign_off_is_reported_beside_the_first(lab):
    lab.open()
    lab.act_as("B")
    lab.draw("H1_A2", DEPOSIT)
    lab.sign("pN1a")
    lab.act_as("A")
    assert [(each.by, each.positive_nodes) for each in lab.case.record.sign_offs] == [("A", 1), ("B", 2)]
    page = lab.report()
    assert (
        page.index("Signed off by B") < page.index("pN1mi, pN1mi by the outlines, 1 of 3") < page.index("Amended by B")
    )


def test_typed_identifiers_enter_the_report_and_no_shared_file_and_can_be_taken_back(lab):
    def enter(**values):
        case, records = lab.open()
        records.write(case, None, **values)
        records.save()

    def words_in(folder):
        text = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
        return [word for word in ("Mistyped", "Jane", "Joan", "4820913") if word.encode() in text]

    enter(patient="Mistyped")
    enter(patient="Jane Roe", accession="S27-4820913")
    signed = lab.sign("pN1mi")
    assert (lab.case.last_sign_off, words_in(lab.folder / "A")) == (signed, ["Jane", "4820913"])
    enter(patient="Joan Roe")
    assert lab.case.amendments == ["the case's patient"]
    enter(patient="Jane Roe")
    assert lab.case.is_signed_off
    enter(patient="Joan Roe")
    lab.sign("pN1mi")
    page = lab.report()
    assert (["Jane" in page, "Joan Roe" in page, "4820913" in page], words_in(lab.results)) == ([False, True, True], [])

    lab.act_as("B")
    assert (lab.case.is_signed_off, "Patient" in lab.case.synopsis.text) == (True, False)
    lab.draw("H1_A1", RULER)
    lab.sign("pN1mi")
    lab.act_as("A")
    assert (lab.case.is_signed_off, "Patient: Joan Roe" in lab.case.synopsis.text) == (True, True)


def test_the_report_has_the_warnings_that_only_the_case_can_give_a_slide(lab):
    case = lab.case
    warned = replace(case, slides=[replace(case.slides[0], warnings=("Check the blocks.",)), *case.slides[1:]])
    assert "H1_A1: Check the blocks." in finish(case_report(warned, {"H1_A1": lab.entry("H1_A1")}, {}))


def test_work_on_a_read_only_folder_shows_and_joins_the_folder_later(lab):
    lab.is_read_only = True
    lab.open()
    assert "saved elsewhere" in lab.draw("H1_A2", DEPOSIT)
    assert (lab.case.is_signed_off, lab.case.positive_nodes) == (False, 2)
    lab.sign("pN1mi")
    lab.act_as("B")
    assert lab.case.positive_nodes == 1
    lab.is_read_only = False
    lab.act_as("A")
    lab.open()
    lab.act_as("B")
    assert (lab.case.is_signed_off, lab.case.positive_nodes, len(lab.case.record.sign_offs)) == (True, 2, 2)


def test_a_deposit_drawn_on_the_slide_itself_reaches_the_table_of_cases(lab):
    lab.act_as("B")
    edit_review(Entry("H1_A2", lab.folder / "slides/H1_A2.tif"), lambda review, _: review.changing([], [DEPOSIT]))
    row = lab.analyse()
    assert (row["positive_nodes"], row["signed_off_by"]) == ("2", "")


def test_opening_a_folder_with_other_settings_replaces_no_result(lab):
    lab.act_as("B")
    entry = Entry("H1_A1", lab.folder / "slides/H1_A1.tif")
    analysis = napari_mvh.analyse(entry.slide, "phantom")
    WindowStore(analysis.slide_key).save(analysis)
    other = AnalysisSettings(threshold=0.99)
    finish(work_through(entry.slide.parent, [entry], find_model("phantom"), other, replace_results=False))
    assert load(entry).analysis.threshold == analysis.threshold != 0.99


def test_a_colleagues_export_brings_their_corrections_and_rejections(lab, tmp_path):
    entries = [lab.entry("H1_A1"), lab.entry("H1_A2")]
    first, second, *_ = load(entries[0]).analysis.rois()
    theirs = [replace(first, state="rejected", comment="naevus"), second.redrawn(shapely.box(300, 200, 500, 350))]
    for file in lab.folder.rglob("review.geojson"):
        file.unlink()
    elsewhere = [replace(entry, results=shutil.copytree(entry.results, tmp_path / entry.name)) for entry in entries]
    edit_review(entries[0], lambda review, _: review.changing([first, second], theirs))
    finish(export_rois(entries[:1], {}, tmp_path / "export", from_scanned_area=True))

    lab.act_as("B")

    def imported():
        returned = finish(read_returns(elsewhere, {}, tmp_path / "export", from_scanned_area=True)).by_slide["H1_A1"]
        edit_review(elsewhere[0], lambda review, _: review.changing(returned.removed, returned.added))
        return returned

    assert (len(imported().added), imported().added) == (2, [])
    found = {(roi.state, roi.comment, round(roi.outline.area)) for roi in load(elsewhere[0]).review.kept}
    assert found == {(roi.state, roi.comment, round(roi.outline.area)) for roi in theirs}
    (rejected,) = (roi for roi in load(elsewhere[0]).review.kept if roi.state == "rejected")
    edit_review(elsewhere[0], lambda review, _: review.changing([rejected], [replace(rejected, state="accepted")]))
    assert (imported().overruled, imported().added) == (1, [])


def test_two_reviewers_at_once_lose_nothing_and_a_tick_covers_only_what_was_seen(lab):
    key = read_entry(lab.entry("H1_A2")).key
    one = ReviewStore(key, lab.results / "H1_A2")
    lab.act_as("B")
    other = ReviewStore(key, lab.results / "H1_A2")
    before = one.read(), other.read()
    one.save(before[0].changing([], [DEPOSIT]).after(before[0]), SlideGeometry())
    other.save(unticked := replace(before[1], finished=False), SlideGeometry())
    other.save(unticked.finishing(None, "B").remarking(comment="clear"), SlideGeometry())
    assert other.has_news
    merged = other.read()
    assert (DEPOSIT in merged.kept, merged.remarks.comment, merged.finished) == (True, "clear", False)


def test_an_edit_wins_over_what_it_saw_even_if_that_computers_clock_was_ahead(lab, monkeypatch):
    with monkeypatch.context() as wrong_clock:
        wrong_clock.setattr(history, "now", lambda: now().replace(year=2100))
        edit_review(lab.entry("H1_A1"), lambda review, _: review.remarking(comment="first"))
    edit_review(lab.entry("H1_A1"), lambda review, _: review.remarking(comment="second"))
    assert load(lab.entry("H1_A1")).review.remarks.comment == "second"


def test_the_file_still_shows_the_review_and_an_edit_by_another_program_is_taken_in(lab):
    file = lab.results / "H1_A1/review.geojson"
    before = read_json(file)
    edit_review(lab.entry("H1_A1"), lambda review, _: review.remarking(comment="x"))
    content = read_json(file)
    assert (content["features"], content["review"]["remarks"]["comment"]) == (before["features"], "x")
    content["features"].pop()
    file.write_text(json.dumps(content), encoding="utf-8")
    assert len(load(lab.entry("H1_A1")).review.kept) == len(before["features"]) - 1


def test_a_damaged_record_is_named_and_the_users_own_copy_restores_it(lab):
    lab.open()
    (file,) = lab.results.glob("case-records/*")
    file.write_text("{")
    assert f"{file}: is damaged" in finish(list_folder(lab.results)).note
    assert lab.case.is_signed_off
    assert finish(list_folder(lab.results)).note == ""


SLIDES = st.sampled_from(["H1_A1", "H1_A2"])
EVENTS = st.one_of(
    st.tuples(st.sampled_from(["draw", "draw on the slide", "delete"]), SLIDES),
    st.tuples(st.sampled_from(["sign", "rerun", "move", "lock or unlock", "swap reviewers", "back up", "restore"])),
)


@settings(SEEDED, max_examples=int(os.environ.get("NAPARI_MVH_SEQUENCES", 15)))
@given(st.lists(EVENTS, min_size=6, max_size=14))
def test_no_sequence_of_events_loses_an_edit_or_alters_what_was_signed(tmp_path, events):
    with pytest.MonkeyPatch.context() as monkeypatch:
        _play(Lab(Path(tempfile.mkdtemp(dir=tmp_path)), monkeypatch), events)


def _play(lab, events):
    signed = {(first := lab.case.last_sign_off): _content(lab)}
    # Each reviewer must always see what they did themselves, and in the end what the other did too.
    facts = {"A": {("signed", first)}, "B": set()}
    backup = None
    for number, (event, *slide) in enumerate(events):
        mine = facts[lab.reviewer]
        mark = Roi(shapely.box(number, 0, number + 5, 5), f"mark {number}", state="accepted")
        if event.startswith("draw"):
            entry = lab.entry(*slide) if event == "draw" else replace(lab.entry(*slide), results=None)
            edit_review(entry, lambda review, _, mark=mark: review.changing([], [mark]))
            mine.add(("drew", mark.class_name))
        elif event == "delete":
            if marks := [roi for roi in load(lab.entry(*slide)).review.kept if roi.class_name.startswith("mark")]:
                edit_review(lab.entry(*slide), lambda review, _, marks=marks: review.changing(marks[:1]))
                mine.add(("deleted", marks[0].class_name))
        elif event == "sign":
            signed[sign_off := lab.sign(f"opinion {number}")] = _content(lab)
            mine.add(("signed", sign_off))
            assert lab.case.is_signed_off
        elif event == "rerun" and not lab.is_read_only:
            lab.analyse(threshold=0.3 + number / 100)
        elif event == "move":
            lab.results = lab.results.rename(lab.folder / f"moved {number}")
        elif event == "lock or unlock":
            lab.is_read_only = not lab.is_read_only
        elif event == "swap reviewers":
            lab.act_as("B" if lab.reviewer == "A" else "A")
        elif event == "back up":
            backup = shutil.copytree(lab.results, lab.folder / f"backup {number}", copy_function=shutil.copy)
        elif event == "restore" and backup is not None:
            shutil.rmtree(lab.results)
            shutil.copytree(backup, lab.results, copy_function=shutil.copy)
        _check(lab, facts[lab.reviewer], facts["A"] | facts["B"], signed)
    lab.is_read_only = False
    for reviewer in ("A", "B"):
        lab.act_as(reviewer)
        lab.open()
    for reviewer in ("A", "somebody new"):
        lab.act_as(reviewer)
        _check(lab, facts["A"] | facts["B"], facts["A"] | facts["B"], signed)


def _content(lab):
    """What a report would show, read without the help of any version or digest."""
    stored = [load(lab.entry(name)) for name in ("H1_A1", "H1_A2")]
    return [({roi.class_name for roi in each.review.kept}, each.analysis.threshold) for each in stored]


def _check(lab, must_see, all_facts, signed):
    case, content = lab.case, _content(lab)
    shown = content[0][0] | content[1][0]
    for kind, what in must_see:
        if kind == "signed":
            assert what in case.record.sign_offs
        elif kind == "deleted":
            assert what not in shown
        else:
            assert what in shown or ("deleted", what) in all_facts
    assert set(case.record.sign_offs) <= set(signed)
    if case.is_signed_off:
        assert content == signed[case.last_sign_off]
