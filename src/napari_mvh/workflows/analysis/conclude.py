"""The last step of an analysis: counting its lymph nodes, and checking that the slide is within the model's scope."""

from dataclasses import replace

from napari_mvh.features.bag import Bag
from napari_mvh.models.familiarity import Familiarity
from napari_mvh.models.model import Model
from napari_mvh.results import scope
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.nodes import LYMPHOID, find_nodes
from napari_mvh.results.unfamiliar import unfamiliar_warning
from napari_mvh.workflows.extraction.scale import coarseness

_NO_NODE = "No lymph node was found. Is it another organ, or a node that tumour has replaced?"


def conclude(analysis: Analysis, model: Model, bag: Bag) -> Analysis:
    """Add the nodes and the scope to an analysis, and mark it uncertain if its verdict and its ROIs disagree.

    These decisions are stored with the result, so that no later release can change a signed answer.
    """
    output = analysis.output
    layout = analysis.layout
    if output is None:
        return analysis
    problems = {} if model.familiarity is None else _stain_and_scale(bag, model.familiarity)
    if layout is not None and layout.pixel_um and (coarse := coarseness(max(layout.pixel_um), model.card.feature_spec)):
        problems[scope.SCALE] = coarse
    if analysis.much_is_unfamiliar and not problems:
        problems[scope.UNFAMILIAR] = unfamiliar_warning(output, analysis.blurred)
    nodes = None
    tissues = model.card.expert_tissues
    can_count = LYMPHOID in tissues and not analysis.is_provisional
    if can_count and output.experts is not None and layout and layout.pixel_um:
        # In another stain or at another scale, the tissue types are as unreliable as the verdict.
        nodes = () if problems else find_nodes(layout, tissues, output.experts[-1], analysis.skipped)
        if not (nodes or problems):
            problems[scope.NO_NODE] = _NO_NODE
    stain = None if bag.staining is None else bag.staining.name
    analysis = replace(analysis, nodes=nodes, scope=scope.Scope(stain, bag.cell_size, problems))
    return replace(analysis, output=replace(output, uncertain=True)) if analysis.disagreement else analysis


def _stain_and_scale(bag: Bag, familiar: Familiarity) -> dict[str, str]:
    problems = {}
    if (staining := bag.staining) is not None and familiar.knows_only_he:
        if not staining.is_he:
            problems[scope.ANOTHER_STAIN] = "This is another stain than H&E, which is all that the model learned from."
        elif staining.strength < familiar.faded_below:
            problems[scope.FADED] = "The H&E is faded or very faint, and tumour may be missed in it."
    size = bag.cell_size
    if size is not None and not familiar.allows_cell_size(size) and scope.ANOTHER_STAIN not in problems:
        problems[scope.SCALE] = f"The cells look {size:.1f} times their usual size. Is the slide's pixel size wrong?"
    return problems
