"""Sign-offs as release 0.2.0 made them. Its digest is written out here from what that release took the slides to be."""

import json
from dataclasses import replace

import pytest

from napari_mvh.cohorts.cases import Grouping
from napari_mvh.files import digest_of
from napari_mvh.results.cases.grouping import cases_of
from napari_mvh.results.cases.wording import case_sentence
from napari_mvh.results.remarks import CaseNote, now
from napari_mvh.results.store.case_records import CaseRecords
from tests.results.test_sign_off import reading
from tests.results.test_staging import deposit


def signed_in_0_2(conclusion, *slides):
    """Each slide is a reading, with the status and the largest deposit that release 0.2.0 gave it."""
    digests = []
    for slide, status, largest_mm in slides:
        said = slide.remarks.model_dump(mode="json")
        remarks = {name: said[name] for name in ("conclusion", "comment", "reviewer", "finished_at", "node")}
        remarks |= {
            "nodes": 1 if said["nodes"] is None else said["nodes"],
            "positive_nodes": said["positive_nodes"] or 1,
        }
        text = json.dumps(remarks, separators=(",", ":"))
        digests.append(digest_of(status, slide.scores_key, True, 0, largest_mm, "", text))
    signed_on = digest_of("H1", conclusion, "", sorted(digests))
    note = CaseNote(
        case="H1", written_at=now(), conclusion=conclusion, signed_by="A", signed_at=now(), signed_on=signed_on
    )
    noted = [
        replace(slide, name=f"H1 A1 L{level}", slide_key=str(level), remarks=slide.remarks.but(case_note=note))
        for level, (slide, *_) in enumerate(slides, 1)
    ]
    (case,) = cases_of(Grouping({"H1": [slide.name for slide in noted]}), noted, CaseRecords().with_record)
    return case


CLEAR = (reading(), "complete", None)


@pytest.mark.parametrize(
    ("conclusion", "other", "stage", "examined"),
    [
        ("pN0", CLEAR, "pN0", 2),
        ("pN1mi", (reading(deposit(500)), "complete", 0.5), "pN1mi", 2),
        ("pN2", (reading(deposit(2500), nodes=6, positive_nodes=4), "complete", 2.5), "pN2", 7),
        ("pN1mi", (reading(conclusion="tumour"), "unmeasured", None), None, None),
    ],
)
def test_a_signature_holds_with_its_figures_although_the_names_now_propose_one_block(
    conclusion, other, stage, examined
):
    case = signed_in_0_2(conclusion, CLEAR, other)
    signed = case.last_sign_off
    assert (case.is_signed_off, signed.stage, signed.examined_nodes, case.stage) == (True, stage, examined, stage)


@pytest.mark.parametrize(
    ("other", "stage"),
    [
        ((reading(deposit(100, name="ITC")), "complete", None), "pN0(i+)"),
        ((reading(deposit(2500, name="Macrometastasis"), nodes=0), "complete", None), "pN1"),
        ((reading(deposit(500), nodes=0), "complete", 0.5), "pN1mi"),
        ((reading(conclusion="micrometastasis"), "complete", None), None),
    ],
)
def test_a_sign_off_that_left_out_a_deposit_is_no_valid_pn0(other, stage):
    case = signed_in_0_2("pN0", CLEAR, other)
    assert (case.is_signed_off, case.last_sign_off.by, case.stage) == (False, "A", stage)
    assert "has changed since it was signed" in case_sentence(case)
