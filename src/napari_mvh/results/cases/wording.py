"""Deposits and stages as people read them."""

from napari_mvh.cohorts.names import first_few
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.cases.deposits import Deposits, NodeDeposits, count_nodes, count_positive_nodes
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.record import SignOff
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.remarks import Remarks
from napari_mvh.results.wording import by_whom
from napari_mvh.text import counted


def millimetres(length_mm: float, limits_mm: tuple[float, ...] = ()) -> str:
    """Format a size. It gets a third decimal if two would make it look as if it were still within a limit."""
    is_just_past = any(round(length_mm, 2) <= limit < length_mm for limit in limits_mm)
    return f"{length_mm:.{3 if is_just_past or length_mm < 0.01 else 2}f} mm"


def deposit_answer(found: Deposits, analysis: Analysis) -> str:
    """Describe a slide's largest deposit. A slide that was analysed only in part is never called negative."""
    is_whole = analysis.status == "complete"
    if found.largest is None:
        return "No deposit is outlined" + (
            "." if is_whole and not analysis.tiles_skipped else " in the part that was analysed."
        )
    size = millimetres(found.largest.length_mm, found.rules.limits_mm)
    if analysis.scope.problems and found.largest != found.confirmed:
        return f"Largest outline {size}, not yet checked."
    category = found.category.text if is_whole else f"at least {found.category.text}"
    standing = "accepted" if found.largest == found.confirmed else "not yet checked"
    return f"Largest deposit {size}, {standing}: {category}."


def stage_answer(case: Case) -> str:
    standing = "confirmed" if case.confirmed_stage else "uncertain" if case.is_uncertain else "not yet confirmed"
    return f"{case.stage} ({standing})"


def signature(case: Case) -> str:
    if (last := case.last_sign_off) is None:
        return "Not signed off."
    if case.is_signed_off:
        return f"Signed off{by_whom(last.by, last.at)}."
    return f"Amended since it was signed off{by_whom(last.by, last.at)}: {'; '.join(case.amendments)}."


def what_was_signed(sign_off: SignOff) -> str:
    parts = [sign_off.conclusion or "Its content was not recorded"]
    if sign_off.stage:
        parts.append(f"{sign_off.stage} by the outlines")
        parts.append(f"{sign_off.positive_nodes} of {sign_off.examined_nodes} nodes positive")
    if sign_off.largest_deposit_mm:
        parts.append(f"largest deposit {millimetres(sign_off.largest_deposit_mm)}")
    return ", ".join(parts) + "."


def case_answer(case: Case) -> str:
    if case.rules is None:
        is_blocked = any(slide.deposits for slide in case.slides) and any(slide.obstacles for slide in case.slides)
        status = "no stage yet" if is_blocked else case.status.replace("_", " ")
        return f"{status}, {counted(len(case.slides), 'slide')}."
    parts = [stage_answer(case), f"{case.positive_nodes} of {case.examined_nodes} nodes positive"]
    if case.largest_deposit_mm:
        parts.append(f"largest deposit {millimetres(case.largest_deposit_mm, case.rules.limits_mm)}")
    if recalibrated := [slide.name for slide in case.slides if slide.is_recalibrated]:
        parts.append(f"with an entered pixel size on {first_few(recalibrated, 2)}")
    if case.model_stage != case.stage:
        parts.append(f"{case.model_stage} by the model alone")
    return ", ".join(parts) + "."


def nodes(slide: SlideReading) -> str:
    """Describe a slide's nodes, according to the reviewer, a table or the model."""
    count = slide.nodes
    is_positive = slide.deposits is not None and slide.deposits.category.is_positive
    positive = f", {min(slide.positive_nodes(), count)} positive" if is_positive and count > 1 else ""
    block = slide.remarks.node or slide.node.replace(".", "")
    return f"{count}{positive}" + (f", as on other slides of node {block}" if block and count else "")


def node_answer(found: Deposits, node: NodeDeposits) -> str:
    if node.largest is None:
        return "no deposit"
    return f"{found.category_of(node.largest).text}, {millimetres(node.largest.length_mm, found.rules.limits_mm)}"


def nodes_answer(found: Deposits, remarks: Remarks) -> str:
    """Return a sentence such as "1 of 4 nodes positive.", or "" if nobody has counted the nodes."""
    count = count_nodes(found, remarks)
    if not count or (not found.in_nodes and remarks.nodes is None):
        return ""
    positive = min(count_positive_nodes(found, remarks), count) if found.category.is_positive else 0
    return f"{positive} of {counted(count, 'node')} positive."
