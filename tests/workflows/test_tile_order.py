import numpy as np
import pytest
from scipy.spatial import KDTree

from napari_mvh.workflows.analysis.tile_order import TileOrder

CELLS = np.mgrid[:60, :60].reshape(2, -1).T[:, ::-1] + 1000


def visits(evidence, in_view=None, **options):
    order, seen, rounds = TileOrder(CELLS, **options), np.zeros(len(CELLS), bool), []
    while not seen.all():
        rounds.append(order.next_rows(seen, in_view))
        seen[rounds[-1]] = True
        order.observe(rounds[-1], evidence[rounds[-1]])
    return rounds


@pytest.mark.parametrize("spread", [False, True])
def test_every_tile_is_visited_once_and_the_first_round_covers_the_tissue(spread):
    rounds = visits(np.random.default_rng(0).normal(-2, 2, len(CELLS)), spread=spread)
    assert sorted(np.concatenate(rounds)) == list(range(len(CELLS)))
    assert KDTree(CELLS[rounds[0]]).query(CELLS)[0].max() < 10


def test_a_lesion_and_the_viewport_come_early():
    lesion, in_view = np.hypot(*(CELLS - (1050, 1052)).T) < 4, (np.abs(CELLS - (1010, 1045)) < 5).all(1)
    first_fifth = np.concatenate(visits(np.where(lesion, 4.0, -4.0), in_view))[: len(CELLS) // 5]
    assert lesion[first_fifth].sum() == lesion.sum()
    assert in_view[first_fifth].sum() == in_view.sum()
