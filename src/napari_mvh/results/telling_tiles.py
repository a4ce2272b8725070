"""The tiles of a slide that speak most strongly for each class."""

import numpy as np

from napari_mvh.arrays import Integers
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.quality import tissue_shares
from napari_mvh.results.wording import class_text, score

_TILES_OF_A_CLASS = 6
_EMPTY_TILE_PENALTY = 0.5


def telling_tiles(analysis: Analysis) -> dict[str, Integers]:
    """Return the rows of each class's highest-scoring tiles, by caption. Tiles with little tissue are ranked lower.

    The caption gives their scores, because even a negative slide has tiles that are the most like a lesion.
    """
    card = analysis.card
    emptiness = _EMPTY_TILE_PENALTY * (1 - tissue_shares(analysis))
    found: dict[str, Integers] = {}
    for name in (*card.findings, *filter(None, [card.negative])):
        scores = analysis.scores(name)
        rows = np.argsort(emptiness - scores, kind="stable")[:_TILES_OF_A_CLASS]
        ends = dict.fromkeys(score(end) for end in (scores[rows].max(), scores[rows].min()))
        found[f"Strongest for {class_text(card, name)}: scores {' to '.join(ends)}"] = rows
    return found
