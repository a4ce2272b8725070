"""The nodes that the model found on a slide, as a reviewer has corrected them."""

from collections.abc import Sequence

import shapely

from napari_mvh.models.size_rules import Category
from napari_mvh.regions.polygons import Area
from napari_mvh.results.nodes import node_of
from napari_mvh.results.remarks import NodeCorrection, Remarks, SetCategory


def counted_as(nodes: Sequence[Area], remarks: Remarks) -> list[int | None]:
    """Return for each outline the index of the node that it counts as: its own, another's, or None for no node."""
    owners: list[int | None] = list(range(len(nodes)))
    for correction in remarks.node_corrections:
        place = node_of(shapely.Point(correction.at), nodes)
        other = None if correction.same_as is None else node_of(shapely.Point(correction.same_as), nodes)
        # After another analysis, a point may lie in no outline any more.
        if place is not None and (other is not None or correction.same_as is None):
            owner = None if other is None else owners[other]
            owners = [owner if each == place else each for each in owners]
    return owners


def counting(remarks: Remarks, nodes: Sequence[Area], place: int, owner: int | None) -> Remarks:
    """Return remarks in which one outline counts as the node `owner`. Any counts that were typed are dropped."""
    owners = counted_as(nodes, remarks)
    followers = [index for index, each in enumerate(owners) if each == place and index != place]
    for follower in followers:  # They stay one node, even if the outline that they were joined to is no node.
        owners[follower] = followers[0] if owner is None else owner
    owners[place] = owner
    points = [shapely.point_on_surface(node).coords[0] for node in nodes]
    corrections = [
        NodeCorrection(at=points[index], same_as=None if each is None else points[each])
        for index, each in enumerate(owners)
        if each != index
    ]
    return remarks.but(node_corrections=corrections, nodes=None, positive_nodes=None)


def categories_set(nodes: Sequence[Area], remarks: Remarks) -> dict[int | None, SetCategory]:
    """Return what the reviewer set for each node, by its index. None stands for all that lies in no node."""
    owners = counted_as(nodes, remarks)
    # Of two nodes that were joined later, the graver category stands.
    mildest_first = sorted(remarks.set_categories, key=lambda said: said.category)
    return {_owner_of(said, nodes, owners): said for said in mildest_first}


def setting_category(
    remarks: Remarks, nodes: Sequence[Area], place: int | None, category: Category | None, instead_of: Category
) -> Remarks:
    """Return remarks in which one node has a category or, with None, is judged by its outlines again."""
    owners = counted_as(nodes, remarks)
    kept = [said for said in remarks.set_categories if _owner_of(said, nodes, owners) != place]
    if category is not None:
        at = None if place is None else shapely.point_on_surface(nodes[place]).coords[0]
        kept.append(SetCategory(at=at, category=category, instead_of=instead_of))
    return remarks.but(set_categories=kept)


def _owner_of(said: SetCategory, nodes: Sequence[Area], owners: Sequence[int | None]) -> int | None:
    place = None if said.at is None else node_of(shapely.Point(said.at), nodes)
    return None if place is None else owners[place]
