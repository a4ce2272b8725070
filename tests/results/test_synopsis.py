"""The synopsis and the full category, against cases worked by hand from AJCC 8 and the CAP protocol."""

from dataclasses import replace

import pytest
import shapely

from napari_mvh.models.size_rules import Category
from napari_mvh.regions.roi import COUNT_CLASS, Roi
from napari_mvh.results.cases.node_counting import counting, setting_category
from napari_mvh.results.cases.particulars import Extension, Procedure, Side, Timing
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.record import CaseRecord
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.cases.wording import case_sentence, differences, synopsis_text
from napari_mvh.results.remarks import Remarks
from napari_mvh.results.store.case_records import CaseRecords
from tests.results.test_nodes import NODES, deposit_in
from tests.results.test_nodes import case_of as one_slide
from tests.results.test_sign_off import reading
from tests.results.test_staging import case_of, deposit

_, ITC, MICRO, MACRO = Category
SENTINEL = {"procedure": Procedure.SENTINEL}


def responses(case):
    """The synopsis by element, without the limits that some elements have in brackets."""
    return {element.partition(" (")[0]: response for element, response in case.synopsis.lines}


def counts(case):
    said = responses(case)
    kinds = ("macrometastases", "micrometastases", "isolated tumour cells only")
    return said["Total nodes examined"], *(said[f"Nodes with {kind}"] for kind in kinds)


def cells_in(place, number, class_name=COUNT_CLASS):
    points = [(5000 * place + 500 + 30 * (each % 40), 500 + 30 * (each // 40)) for each in range(number)]
    return Roi(shapely.MultiPoint(points), class_name, state="accepted")


@pytest.mark.parametrize(
    ("lengths_um", "entered", "category", "macro", "micro", "isolated"),
    [
        ([0, 0], {}, "pN0", 0, 0, 0),
        ([200, 0], SENTINEL, "pN0(i+)(sn)", 0, 0, 1),
        ([201, 200], SENTINEL, "pN1mi(sn)", 0, 1, 1),
        ([2000], {"timing": Timing.UNTREATED}, "pN1mi", 0, 1, 0),
        ([2001], SENTINEL | {"timing": Timing.TREATED}, "ypN1a(sn)", 1, 0, 0),
        ([0], {"timing": Timing.TREATED}, "ypN0", 0, 0, 0),
        ([2001, 2001, 201, 200, 200], {"timing": Timing.RECURRENT}, "rpN1a", 2, 1, 2),
        ([2001, 201, 201, 201], SENTINEL, "pN2a(sn)", 1, 3, 0),
        ([2001] * 9 + [200], {}, "pN2a", 9, 0, 1),
        ([2001] + [201] * 9, {"timing": Timing.TREATED_RECURRENCE}, "yrpN3a", 1, 9, 0),
        ([2000] * 10, {}, "pN1mi", 0, 10, 0),
        ([200] * 10, {}, "pN0(i+)", 0, 0, 10),
        ([0] * 5, SENTINEL, "pN0(sn)", 0, 0, 0),
        ([0] * 6, SENTINEL | {"sentinel_nodes": 2}, "pN0", 0, 0, 0),
        ([0] * 5, {"sentinel_nodes": 2}, "pN0(sn)", 0, 0, 0),
        ([0] * 5, {"procedure": Procedure.BOTH, "sentinel_nodes": 2}, "pN0", 0, 0, 0),
        ([2001], {"procedure": Procedure.BEYOND_THE_AXILLA}, None, 1, 0, 0),
        ([200], {"procedure": Procedure.BEYOND_THE_AXILLA}, "pN0(i+)", 0, 0, 1),
    ],
)
def test_the_category_and_counts_at_each_boundary(lengths_um, entered, category, macro, micro, isolated):
    case = replace(case_of(*lengths_um), record=CaseRecord(**entered))
    assert (case.category, counts(case)) == (category, tuple(map(str, (len(lengths_um), macro, micro, isolated))))


@pytest.mark.parametrize(
    ("rois", "category", "micro", "isolated"),
    [
        ([cells_in(0, 200)], "pN0(i+)", "0", "1"),
        ([cells_in(0, 201)], "pN1mi", "1", "0"),
        ([cells_in(0, 201, "Tumor")], "pN1mi", "1", "0"),
        ([deposit_in(0, 500), cells_in(1, 2, "Tumor")], "pN1mi", "1", "1"),
        ([cells_in(0, 150), cells_in(1, 150)], "pN0(i+)", "0", "2"),
        ([cells_in(0, 200), deposit_in(0, 20)], "pN1mi", "1", "0"),
        ([cells_in(0, 200), Roi(shapely.box(490, 490, 510, 510), "tumour", state="accepted")], "pN0(i+)", "0", "1"),
        ([replace(cells_in(0, 201), state="rejected")], "pN0", "0", "0"),
    ],
)
def test_more_than_200_cells_in_one_node_are_a_micrometastasis(rois, category, micro, isolated):
    case = one_slide(*rois, finished=True)
    assert (case.category, *counts(case)[2:], case.reasons_to_ask) == (category, micro, isolated, [])


def test_the_cells_of_two_sections_of_a_node_are_not_added_up():
    halves = one_slide(cells_in(0, 150), cells_in(1, 150), remarks=counting(Remarks(), NODES, 1, 0))
    levels = Case("x", [reading(cells_in(0, 150), node="A")] * 2)
    assert (halves.category, levels.category) == ("pN0(i+)", "pN0(i+)")


def test_cells_that_were_counted_on_a_slide_without_nodes_of_its_own_count():
    assert Case("x", [reading(), reading(cells_in(0, 201), nodes=0)]).category == "pN1mi"


@pytest.mark.parametrize(
    ("number", "state", "category", "is_asked"),
    [
        (30, "open", "pN0(i+)", False),
        (150, "accepted", "pN0(i+)", True),
        (201, "open", "pN0(i+)", True),
        (201, "accepted", "pN1mi", False),
    ],
)
def test_many_single_cells_raise_the_question(number, state, category, is_asked):
    spots = [shapely.Point(250 * (each % 15) + 100, 250 * (each // 15) + 100).buffer(6) for each in range(number)]
    cells = [Roi(spot, "tumour", state=state) for spot in spots]
    case = one_slide(*cells)
    assert (case.category, "more than 200" in str(case.reasons_to_ask), case.is_uncertain) == (
        category,
        *[is_asked] * 2,
    )
    if is_asked:
        settled = one_slide(*cells, remarks=setting_category(Remarks(), NODES, 0, MICRO, ITC))
        assert (settled.category, settled.warnings) == ("pN1mi", [])


@pytest.mark.parametrize(
    ("length_um", "then", "said", "category", "warning"),
    [
        (100, ITC, MICRO, "pN1mi", ""),
        (500, MICRO, ITC, "pN0(i+)", "Node 1 is set to isolated tumour cells, but its outlines give micrometastasis."),
        (500, MICRO, MACRO, "pN1a", "Node 1 is set to macrometastasis, but its outlines give micrometastasis."),
        (0, Category.NEGATIVE, MICRO, "pN1mi", "Node 1 is set to micrometastasis, but it has no outline."),
        (2500, ITC, MICRO, "pN1a", "Node 1 is set to micrometastasis, but its outlines give macrometastasis, which"),
    ],
)
def test_a_set_category_counts_unless_a_graver_deposit_came_later(length_um, then, said, category, warning):
    remarks = setting_category(Remarks(), NODES, 0, said, then)
    case = one_slide(*[deposit_in(0, length_um)] * bool(length_um), remarks=remarks, finished=True)
    assert (case.category, case.model_stage, case.confirmed_stage is None) == (category, "pN0", bool(warning))
    assert [warning in reason for reason in case.reasons_to_ask] == [True] * bool(warning)
    assert setting_category(remarks, NODES, 0, None, then) == Remarks()


def test_the_text_for_a_laboratory_system():
    entered = SENTINEL | {"side": Side.LEFT, "sentinel_nodes": "all", "accession": "S-1", "comment": "two\nlines"}
    record = CaseRecord(**entered, extension=Extension.PRESENT, extension_mm=1.5)
    assert synopsis_text(Case("H1", [reading(deposit(2500)), reading(deposit(47))], record)).splitlines() == [
        *("REGIONAL LYMPH NODES, BREAST", "Research use only. Not for diagnosis.", "Not signed off."),
        *("Case: H1", "Accession number: S-1", "Procedure: sentinel node biopsy", "Laterality: left"),
        *("Timing: not specified", "Regional lymph node status: tumour present"),
        *("Total nodes examined: 2", "Sentinel nodes examined: 2", "Nodes with macrometastases (>2 mm): 1"),
        *("Nodes with micrometastases (>0.2 to 2 mm, or >200 cells): 0", "Nodes with isolated tumour cells only: 1"),
        *("Largest deposit: 2.50 mm", "Extranodal extension: present", "Size of extranodal extension: 1.5 mm"),
        "pN category (AJCC 8): pN1a(sn)",
        "Basis of the category: the positive nodes are taken to be from axillary levels I and II",
        "Comment: two lines",
    ]


def test_nothing_is_assumed_and_an_incomplete_case_has_no_counts():
    said = responses(Case("x", [reading(deposit(2500)), SlideReading("b", "failed")]))
    entries = ("Procedure", "Laterality", "Timing", "Sentinel nodes examined", "Extranodal extension")
    assert {said[element] for element in entries} == {"not specified"}
    assert (said["Total nodes examined"], said["pN category"]) == ("cannot be determined", "not assigned")
    assert said["Largest deposit"] == "at least 2.50 mm"


@pytest.mark.parametrize(
    ("nodes", "entered", "asked"),
    [
        (2, {"sentinel_nodes": 3}, "slides show only 2"),
        (2, {"sentinel_nodes": 1, "procedure": Procedure.DISSECTION}, "does not fit"),
        (2, {"extension": Extension.PRESENT}, "no node holds tumour"),
        (6, {"conclusion": "pN0(sn)"}, "give pN0."),
        (2, {"conclusion": "ypN0", "timing": Timing.UNTREATED}, "give pN0."),
    ],
)
def test_entries_that_cannot_be_right_are_asked_about(nodes, entered, asked):
    (reason,) = Case("x", [reading(nodes=nodes)], CaseRecord(**entered)).reasons_to_ask
    assert asked in reason


def test_an_amendment_has_who_why_and_both_synopses(tmp_path):
    def stored(length_um):
        slide = replace(reading(deposit(length_um)), slide_key="1", review_version=str(length_um))
        records = CaseRecords(tmp_path)
        return records.with_record(Case("H1", [slide])), records

    def sign(length_um, by, reason=""):
        case, records = stored(length_um)
        records.write(case, case.signed(by, case.conclusion or case.category, reason))
        records.save()
        return stored(length_um)[0]

    assert case_sentence(stored(500)[0]) == "Case H1 is pN1mi, with 1 of 1 node positive, and is ready to sign."
    assert case_sentence(sign(500, "A")) == "Case H1 is signed off as pN1mi, with 1 of 1 node positive."
    case, records = stored(2500)
    records.write(case, side=Side.RIGHT)
    records.save()
    case = stored(2500)[0]
    assert (case.amendments, case.reasons_to_ask) == (["the case's side", "the review of a"], [])
    assert case_sentence(case) == "Case H1 has changed since it was signed, and is pN1a."
    sign(2500, "B", "Deeper levels")
    case = sign(2500, "C")
    (amendment,) = case.record.signed_amendments
    assert (amendment.before.by, amendment.after.by, amendment.after.reason) == ("A", "B", "Deeper levels")
    changed = {element.partition(" (")[0]: (old, new) for element, old, new in differences(amendment)}
    assert (changed["pN category"], changed["Laterality"]) == (("pN1mi", "pN1a"), ("not specified", "right"))
    assert all(part in synopsis_text(case) for part in ("Amended by B on 20", "Deeper levels", "0.50 mm to 2.50 mm"))

    # A later release that measures otherwise leaves the signed synopsis as it is, and says so.
    later = replace(case, slides=[replace(case.slides[0], deposits=reading(deposit(1900)).deposits)])
    assert (later.synopsis.category, responses(later)["Largest deposit"]) == ("pN1a", "2.50 mm")
    assert case_sentence(later) == "Case H1 is signed off as pN1a, although its outlines give pN1mi."
