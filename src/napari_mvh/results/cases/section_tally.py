"""The categories of the nodes on one slide."""

from napari_mvh.models.size_rules import Category
from napari_mvh.results.cases.deposits import Deposits
from napari_mvh.results.cases.node_tally import NodeTally
from napari_mvh.results.remarks import Remarks


def tally_of_section(found: Deposits | None, remarks: Remarks, count: int, *, by_the_model: bool = False) -> NodeTally:
    """Share a slide's deposits among `count` nodes, which need not be as many as the model has outlined."""
    if found is None:
        return NodeTally.of(count, [])
    if by_the_model:
        placed = [found.category_of(node.by_the_model) for node in found.in_nodes or ()]
        gravest, separate = found.category_of(found.by_the_model), []
    else:
        placed = [node.category for node in found.in_nodes or ()]
        gravest, separate = found.category, [min(each, found.category) for each in found.separate]
    # A deposit outside every node adds no node, and counts for the worst.
    most = [gravest, *sorted(filter(None, placed), reverse=True)[1:]]
    least = most[: max(1, len(most) - max(0, len(placed) - count))]
    if count > max(1, len(placed)):
        most = list(NodeTally.of(count, most, separate).most)
        if not placed and not by_the_model and not found.elsewhere.is_set:
            # Counted cells may be spread over several nodes, so that none has more than the limit.
            least = [found.elsewhere.by_size or min(gravest, Category.ISOLATED_TUMOUR_CELLS)]
    if remarks.positive_nodes and gravest.is_positive:
        least, most = (_with_positive(nodes, gravest, remarks.positive_nodes) for nodes in (least, most))
    return NodeTally.of(count, least, most)


def _with_positive(nodes: list[Category], gravest: Category, positive: int) -> list[Category]:
    """Apply the reviewer's number of positive nodes. One that has no outline is at least a micrometastasis."""
    known = [gravest, *(node for node in nodes[1:] if node.is_positive)]
    isolated = [node for node in nodes[1:] if not node.is_positive]
    return [*known, *[Category.MICROMETASTASIS] * positive][:positive] + isolated
