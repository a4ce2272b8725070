"""What a reviewer concludes and signs for."""

from dataclasses import replace

import pytest
import shapely

from napari_mvh.cohorts.cases import Grouping
from napari_mvh.errors import AnnotationError
from napari_mvh.regions.roi import Roi
from napari_mvh.results.cases.grouping import cases_of
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.record import CaseRecord
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.cases.wording import case_answer
from napari_mvh.results.conclusion import conclusion_of, reasons_to_ask
from napari_mvh.results.remarks import Remarks
from napari_mvh.results.reports.slide_report import write_slide_report
from napari_mvh.results.review import Review
from napari_mvh.results.store.case_records import CaseRecords
from napari_mvh.results.store.history import History
from napari_mvh.results.store.review_file import SlideGeometry, changes_between
from napari_mvh.results.suspects import suspects
from tests.helpers import read_review, write_review
from tests.results.test_staging import analysis_of, deposit

RULER = Roi(shapely.LineString([(0, 0), (3000, 4000)]), "ruler", state="accepted")


def reading(*rois, name="a", status="complete", **remarks):
    analysis = analysis_of(status=status)
    return SlideReading.of(name, analysis, Review(rois).finishing(analysis, "").remarking(**remarks))


@pytest.mark.parametrize(
    ("rois", "status", "conclusion", "asked"),
    [
        ([], "complete", "normal", ""),
        ([deposit(500, state="rejected"), RULER], "complete", "normal", ""),
        ([deposit(500, name="Tumor")], "complete", "tumour", ""),
        ([deposit(500, name="Lesion 2")], "complete", "", ""),
        ([deposit(500, state="open")], "complete", "", "1 unchecked finding"),
        ([], "partial", "", "of its tissue was analysed"),
    ],
)
def test_what_a_finished_review_comes_to(rois, status, conclusion, asked):
    analysis = analysis_of(status=status)
    review = Review(tuple(rois))
    assert conclusion_of(review, analysis, rois) == ""
    assert conclusion_of(review.finishing(analysis, ""), analysis, rois) == conclusion
    assert [asked in reason for reason in reasons_to_ask(review, analysis, rois)] == [True] * bool(asked)


def test_the_slides_report_leads_with_the_reviewer(tmp_path):
    analysis = analysis_of([1])
    rois = (*(replace(roi, state="rejected", comment="<naevus>") for roi in analysis.rois()), RULER)
    write_slide_report(tmp_path / "a.html", analysis, Review(rois).finishing(analysis, "A & B"), None)
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert page.index("conclusion: no metastasis") < page.index("The model: tumour")
    assert all(text in page for text in ("reviewed by A &amp; B on 20", "&lt;naevus&gt;", "<td>5.00 mm</td>"))


def test_only_a_change_of_substance_takes_the_tick_away():
    signed = Review((found := deposit(500),)).finishing(None, "")
    harmless = [signed.changing([], [RULER]), signed.changing([found], [replace(found, comment="x")])]
    grave = [signed.changing([found], [replace(found, state="rejected")]), replace(signed, mpp=0.3)]
    assert [review.after(signed).finished for review in (*harmless, *grave)] == [True, True, False, False]


@pytest.mark.parametrize(
    ("slides", "stage", "positive", "examined"),
    [
        ([reading(deposit(2500), nodes=6, positive_nodes=3), reading(nodes=2)], "pN1", 3, 8),
        ([reading(deposit(2500), nodes=6, positive_nodes=3), reading(deposit(300))], "pN2", 4, 7),
        ([reading(deposit(2500), nodes=2, positive_nodes=9)], "pN1", 2, 2),
        ([reading(deposit(100), nodes=3, positive_nodes=2)], "pN0(i+)", 0, 3),
        ([reading(deposit(2500), node=name) for name in ("A", "a ", "A", "A")], "pN1", 1, 1),
        ([reading(RULER), reading(deposit(2500, state="open"), status="partial", nodes=0)], "pN0", 0, 1),
        ([reading(nodes=0)], None, None, None),
        ([reading(), reading(conclusion="Metastasis")], None, None, None),
    ],
)
def test_the_reviewers_word_on_nodes(slides, stage, positive, examined):
    case = Case("x", slides)
    assert (case.confirmed_stage, case.positive_nodes, case.examined_nodes) == (stage, positive, examined)


def test_a_signature_holds_while_the_file_of_a_failed_slide_is_away():
    failed = SlideReading("b", "failed", slide_key="key")
    record = CaseRecord(sign_offs=(Case("x", [reading(), failed]).signed("A", ""),))
    changes = [Case("x", [reading(), replace(failed, slide_key=key)], record).amendments for key in ("", "another")]
    assert changes == [[], ["b was added", "b was removed"]]


def test_an_entered_pixel_size_stands_beside_the_cases_largest_deposit():
    analysis = analysis_of(mpp=2.0)
    analysis = replace(analysis, settings=analysis.settings.model_copy(update={"mpp": 2.0}))
    case = Case("x", [SlideReading.of("a", analysis, Review((deposit(500),), mpp=2.0))])
    assert "largest deposit 1.00 mm, with an entered pixel size on a" in case_answer(case)


def test_a_conclusion_against_the_outlines_confirms_nothing():
    case = Case("x", [reading(deposit(500), conclusion="negative")])
    assert (case.stage, case.confirmed_stage, len(case.reasons_to_ask)) == ("pN1mi", None, 1)


def test_a_signature_holds_until_anything_changes():
    def recorded(name, slides):
        return records.with_record(Case(name, slides))

    records = CaseRecords()
    one, other = replace(reading(deposit(500)), slide_key="1"), replace(reading(name="b"), slide_key="2")
    case = Case("x", [one, other])
    records.write(case, case.signed("me", "pN1mi"))
    assert recorded("x", [other.failed(), replace(one, name="renamed")]).is_signed_off
    assert recorded("x", [one]).amendments == ["b was removed"]
    assert recorded("y", [one, other]).amendments == ["the case's name"]
    assert recorded("x", [one, other, replace(other, name="c", slide_key="3")]).amendments == ["c was added"]
    assert recorded("x", [one, replace(other, result_version="rerun")]).amendments == ["the result of b"]
    assert recorded("z", [one]).last_sign_off is None
    assert recorded("x", [replace(one, slide_key="another lab's")]).last_sign_off is None
    records.write(recorded("x", [one, other]), conclusion="pN0", comment="later")
    assert recorded("x", [one, other]).amendments == ["the case's conclusion", "the case's comment"]


def test_a_new_field_of_the_remarks_changes_no_stored_version(tmp_path):
    class LaterRemarks(Remarks):
        stain: str = "H&E"

    stored = read_review(write_review(tmp_path, Review().remarking(comment="x")))
    later = replace(stored, remarks=LaterRemarks(comment="x"))
    assert changes_between(stored, later, History(), SlideGeometry()) == {}


def test_a_slide_that_is_lacking_follows_its_renamed_case():
    grouping = Grouping({"1": ["a"], "2": ["b", "c"]}, absent={"1": ["lost"]})
    cases = cases_of(grouping, [reading(case="H1"), reading(name="b"), reading(name="c", case="h1")])
    assert {case.name: [slide.name for slide in case.slides] for case in cases} == {
        "2": ["b"],
        "H1": ["a", "c", "lost"],
    }


def test_remarks_are_stored_whole_and_checked(tmp_path):
    review = Review((replace(RULER, comment="é"),)).finishing(None, "Ü").remarking(nodes=3, comment="=1")
    file = write_review(tmp_path, review)
    assert read_review(file, "") == review
    file.write_text(file.read_text(encoding="utf-8").replace('"nodes": 3', '"nodes": -3'), encoding="utf-8")
    with pytest.raises(AnnotationError, match="its record of the review"):
        read_review(file, "")


def test_the_walk_takes_the_best_places_apart_from_findings_and_each_other():
    analysis = analysis_of([0.9, 0.4, 0, 0, 0.2, 0.3, 0.25, 0, 0.1])
    found = suspects(analysis, analysis.rois())
    assert [(place.bounds[0], place.score) for place in found] == [(500, 0.3), (800, 0.1), (200, 0)]
