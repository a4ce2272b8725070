"""The case report as it is printed, read back from the PDF."""

import re
from dataclasses import replace

import pytest
import shapely
from pypdf import PdfReader

from napari_mvh.gui.cases.pdf import write_pdf
from napari_mvh.regions.roi import Roi
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.record import CaseRecord
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.reports.case_report import SecondOpinion, case_page, slide_part
from napari_mvh.results.review import Review
from napari_mvh.slides.opening import open_slide
from tests.results.test_staging import analysis_of

pytestmark = pytest.mark.usefixtures("qapp")


def printed(folder, page):
    """Return the lines of each page."""
    write_pdf(folder / "report.pdf", page)
    pages = PdfReader(folder / "report.pdf").pages
    return [[" ".join(line.split()) for line in page.extract_text().splitlines()] for page in pages]


def part_of(name, slide, *rois):
    review = Review(rois, finished=True, finished_on=analysis_of().key)
    return slide_part(SlideReading.of(name, analysis_of(), review), analysis_of(), review, slide)


def test_a_case_has_a_first_page_that_stands_alone_and_sums_up_single_cells(tmp_path, clear_slide):
    # It is 634.6 µm long, which is 0.635 mm to the micron.
    deposit = Roi(shapely.Polygon([(5, 500), (639.6, 500), (300, 600)]), "tumour", state="accepted")
    cells = [Roi(shapely.Point(40 * x, 40 * y).buffer(9), "tumour") for x in range(1, 31) for y in range(1, 11)]
    with open_slide(clear_slide) as slide:
        parts = [part_of("positive", slide, deposit, *cells), *(part_of(f"clear {n}", slide) for n in range(7))]
    record = CaseRecord(accession="S27-1", patient="<b>Öztürk</b>, Анна", comment="First identified on level 2")
    case = Case("H17", [part.reading for part in parts], record)
    signed = case.signed("Ada", "pN1mi")
    case = replace(case, record=record.model_copy(update={"conclusion": "pN1mi", "sign_offs": (signed,)}))
    opinion = SecondOpinion("Opinion by Ben: pN0.", disagreements=["Ben rejects the deposit."])
    pages = printed(tmp_path, case_page(case, parts, [opinion]))

    start = pages[0].index("Case: H17")
    assert pages[0][start : start + len(signed.synopsis.lines)] == signed.synopsis.text.splitlines()
    first, everything = " ".join(pages[0]), " ".join(line for page in pages for line in page)
    assert all(part in first for part in ("Signed off by Ada", "300 findings neither accepted", "1 disagreement"))
    assert all(part in everything for part in ("Ben rejects the deposit.", "Not listed: 296 further findings"))
    assert len(set(re.findall(r"0\.6\d+", everything))) == 1
    assert len(pages) <= 3
    assert clear_slide.parent.name + "/" not in everything
    for number, page in enumerate(pages, 1):
        assert re.search(f"Case H17 · S27-1 .* Research use only.*page {number} of {len(pages)}$", " ".join(page))


@pytest.mark.parametrize("longest", [40, 1500])
def test_page_breaks_lose_nothing_and_leave_no_heading_behind(tmp_path, longest):
    words = iter(f"w{number}" for number in range(10_000))

    def text(count):
        return " ".join(next(words) for _ in range(count))

    sections = []
    for number in range(12):
        sizes = [30] * number + [longest] * (number == 5)
        rows = "".join(f"<tr><td width=200>{text(1)}</td><td>{text(size)}</td></tr>" for size in [1, *sizes])
        table = f"<table width=100% cellpadding=3><thead><tr><th>Header</th><th></th></tr></thead>{rows}</table>"
        sections.append(f"<h2>Heading</h2>{table}<p>{text(longest if number == 8 else 20)}</p>")
    pages = [" ".join(lines) for lines in printed(tmp_path, "<title>Foot</title>" + "".join(sections))]
    found = re.findall(r"w\d+", " ".join(pages))
    if longest > 40:  # Where a paragraph has to be cut, Qt puts its previous line on the next page too, out of sight.
        found = list(dict.fromkeys(found))
    assert found == re.findall(r"w\d+", "".join(sections))
    assert not any(re.search("Head(ing|er) Foot", page) for page in pages)
    assert any(page.startswith("Header") for page in pages)
