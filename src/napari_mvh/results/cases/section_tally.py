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
    # A deposit outside every node adds no node. At best it is the worst node's, and at worst another one's.
    affected = [gravest, *sorted(filter(None, placed), reverse=True)[1:]]
    surplus = max(0, len(placed) - count)
    least = affected[: max(1, len(affected) - surplus)]
    is_loose = found.elsewhere.category.is_positive and not by_the_model
    worse = [affected, sorted([*placed, found.elsewhere.category], reverse=True) if is_loose else []]
    if count > max(1, len(placed)):  # Then the deposits within one outline may be in several nodes.
        worse.append(separate)
        if not placed and not by_the_model and not found.elsewhere.is_set:
            # So may the counted cells, and then no node need have more than the limit.
            least = [found.elsewhere.by_size or min(gravest, Category.ISOLATED_TUMOUR_CELLS)]
    if not (remarks.positive_nodes and gravest.is_positive):
        return NodeTally.of(count, least, *worse)
    # A positive node that has no outline of its own holds a micrometastasis at best, and the slide's gravest at worst.
    mildest = _with_positive([gravest, *least[1:]], remarks.positive_nodes, Category.MICROMETASTASIS)
    outlined = max(worse, key=lambda nodes: sum(node.is_positive for node in nodes))
    return NodeTally.of(count, mildest, _with_positive(outlined, remarks.positive_nodes, gravest))


def _with_positive(nodes: list[Category], positive: int, unseen: Category) -> list[Category]:
    """Apply the reviewer's number of positive nodes, and give the category `unseen` to any that are lacking."""
    isolated = [node for node in nodes if node == Category.ISOLATED_TUMOUR_CELLS]
    return [*(node for node in nodes if node.is_positive), *[unseen] * positive][:positive] + isolated
