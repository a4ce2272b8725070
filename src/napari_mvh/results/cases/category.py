"""A case's pN category in AJCC's full form, such as ypN1a(sn), and the entries that contradict it."""

from napari_mvh.results.cases.node_tally import NodeTally
from napari_mvh.results.cases.particulars import Extension, Particulars, Procedure, Timing
from napari_mvh.results.pathology_terms import modifiers_named
from napari_mvh.text import counted

_PREFIXES = {Timing.TREATED: "y", Timing.RECURRENT: "r", Timing.TREATED_RECURRENCE: "yr"}
_AXILLARY_STAGES = ("pN1", "pN2", "pN3")
"""With axillary nodes alone, these have the subcategory a. The others, b and c, need nodes from other sites."""
_SENTINEL_SUFFIX_BELOW_NODES = 6


def full_category(stage: str, examined_nodes: int, entered: Particulars) -> str | None:
    """Return None for positive nodes that may lie outside axillary levels I and II, since their site then decides."""
    if entered.procedure == Procedure.BEYOND_THE_AXILLA and not stage.startswith("pN0"):
        return None
    prefix = "" if entered.timing is None else _PREFIXES.get(entered.timing, "")
    is_sentinel = entered.procedure == Procedure.SENTINEL or (entered.procedure is None and entered.sentinel_nodes)
    suffix = "(sn)" if is_sentinel and examined_nodes < _SENTINEL_SUFFIX_BELOW_NODES else ""
    return f"{prefix}{stage}{'a' if stage in _AXILLARY_STAGES else ''}{suffix}"


def slips_in(entered: Particulars, conclusion: str, nodes: NodeTally, category: str | None) -> list[str]:
    """Return the entries that cannot be right, given the nodes or each other."""
    found = []
    if isinstance(entered.sentinel_nodes, int) and entered.sentinel_nodes > nodes.examined:
        sentinel = counted(entered.sentinel_nodes, "sentinel node")
        found.append(f"The case has {sentinel}, but its slides show only {nodes.examined}.")
    is_sentinel = entered.procedure in (Procedure.SENTINEL, Procedure.BOTH)
    if (is_sentinel and entered.sentinel_nodes == 0) or (
        entered.procedure == Procedure.DISSECTION and entered.sentinel_nodes
    ):
        found.append("The number of sentinel nodes does not fit the procedure.")
    if entered.extension == Extension.PRESENT and not any(nodes.most):
        found.append("Extranodal extension is said to be present, but no node holds tumour.")
    if category is not None:
        # A modifier that nobody has entered is unknown, so the conclusion is free to state it.
        unknown = {"y", "r"} if entered.timing is None else set()
        if entered.procedure is None and nodes.examined < _SENTINEL_SUFFIX_BELOW_NODES:
            unknown.add("sn")
        if modifiers_named(conclusion) - modifiers_named(category) - unknown - {"a"}:
            found.append(f"The conclusion is '{conclusion}', but the procedure, timing and nodes give {category}.")
    return found
