"""A case's synopsis, after the regional lymph node section of the CAP protocol for invasive carcinoma of the breast."""

from typing import NamedTuple

from pydantic import BaseModel

from napari_mvh.models.size_rules import MOST_ISOLATED_CELLS, Category, SizeRules
from napari_mvh.results.cases.node_tally import NodeTally, range_text
from napari_mvh.results.cases.particulars import Extension, Particulars
from napari_mvh.results.wording import millimetres
from napari_mvh.text import tidy

NOT_SPECIFIED = "not specified"
CATEGORY_ELEMENT = "pN category (AJCC 8)"
_AXILLARY = "the positive nodes are taken to be from axillary levels I and II"
_UNKNOWN = "cannot be determined"
_NOT_APPLICABLE = "not applicable"


class Line(NamedTuple):
    element: str
    response: str


class Synopsis(BaseModel, frozen=True):
    """It is held as words, so that a signed one reads the same in every later release."""

    category: str | None
    lines: tuple[Line, ...]

    @property
    def text(self) -> str:
        """One element and its response on each line, as CAP defines a synoptic report."""
        return "\n".join(f"{element}: {response}" for element, response in self.lines)

    def differences_from(self, earlier: "Synopsis") -> list[tuple[str, str, str]]:
        """Return each element whose response has changed, with the earlier response and this one."""
        old, new = dict(earlier.lines), dict(self.lines)
        responses = ((name, old.get(name, NOT_SPECIFIED), new.get(name, NOT_SPECIFIED)) for name in new | old)
        return [(name, before, after) for name, before, after in responses if before != after]


def write_synopsis(
    name: str, entered: Particulars, rules: SizeRules, nodes: NodeTally | None, size: float | None, category: str | None
) -> Synopsis:
    """`nodes` is None unless every slide is accounted for. `size` is that of the largest deposit so far, in mm."""
    isolated_mm, micro_mm = rules.limits_mm
    cells = MOST_ISOLATED_CELLS
    elements = {
        Category.MACROMETASTASIS: f"macrometastases (>{micro_mm:g} mm)",
        Category.MICROMETASTASIS: f"micrometastases (>{isolated_mm:g} to {micro_mm:g} mm, or >{cells} cells)",
        Category.ISOLATED_TUMOUR_CELLS: "isolated tumour cells only",
    }
    is_negative = nodes is not None and not any(nodes.most)
    examined = _UNKNOWN if nodes is None else str(nodes.examined)
    sentinel = examined if entered.sentinel_nodes == "all" else entered.sentinel_nodes
    extension = entered.extension or (_NOT_APPLICABLE if is_negative else NOT_SPECIFIED)
    extension_size = f"{entered.extension_mm:g} mm" if entered.extension_mm else NOT_SPECIFIED
    responses = {
        "Case": name,
        **entered.identifiers,
        "Procedure": entered.procedure or NOT_SPECIFIED,
        "Laterality": entered.side or NOT_SPECIFIED,
        "Timing": entered.timing or NOT_SPECIFIED,
        "Regional lymph node status": _status(nodes, size),
        "Total nodes examined": examined,
        "Sentinel nodes examined": NOT_SPECIFIED if sentinel is None else str(sentinel),
        **{
            f"Nodes with {element}": _UNKNOWN if nodes is None else range_text(*nodes.with_only(kind))
            for kind, element in elements.items()
        },
        "Largest deposit": _NOT_APPLICABLE if is_negative else _size(size, rules, is_complete=nodes is not None),
        "Extranodal extension": extension,
        "Size of extranodal extension": extension_size if extension == Extension.PRESENT else "",
        CATEGORY_ELEMENT: category or "not assigned",
        "Basis of the category": _AXILLARY if category and nodes and nodes.positive[1] else "",
        "Reviewer's conclusion": entered.conclusion if entered.conclusion != category else "",
        "Comment": entered.comment,
    }
    return Synopsis(category=category, lines=tuple(Line(key, tidy(said)) for key, said in responses.items() if said))


def _status(nodes: NodeTally | None, size: float | None) -> str:
    if nodes is None:
        return _UNKNOWN if size is None else "tumour present; the examination is incomplete"
    return "tumour present" if any(nodes.most) else "all nodes negative for tumour"


def _size(size: float | None, rules: SizeRules, *, is_complete: bool) -> str:
    if not size:
        return "not measured" if is_complete else _UNKNOWN
    return ("" if is_complete else "at least ") + millimetres(size, rules.limits_mm)
