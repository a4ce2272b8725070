"""Whether a slide was scanned finely enough for a recipe's tiles. Loads no torch."""

import pickle
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from napari_mvh.errors import SlideError
from napari_mvh.features.recipe import Identity
from napari_mvh.progress import Progress, Steps, relayed
from napari_mvh.slides.opening import open_slide
from napari_mvh.workers.jobs import Crash
from napari_mvh.workers.messages import Start
from napari_mvh.workers.supervisor import Supervisor

_MAX_ENLARGEMENT = 1.5
_STAGE = "Checking pixel sizes"


def coarseness(mpp: float | None, identity: Identity | None) -> str:
    """A warning if pixels of this size are too coarse, or else ""."""
    if mpp is None or identity is None or mpp <= _MAX_ENLARGEMENT * identity.tile_mpp:
        return ""
    return f"The slide has {mpp:.3g} µm pixels, coarser than the {identity.tile_mpp:.3g} µm that tiles need."


def coarseness_of(slide: Path, mpp: float | None, identity: Identity | None) -> str:
    with suppress(SlideError), open_slide(slide, mpp) as opened:  # the work itself says what is wrong with it
        return coarseness(opened.mpp, identity)
    return ""


def warn_of_coarse_slides(
    slides: Sequence[tuple[str, Path]], mpp: float | None, identity: Identity, child: Supervisor | None
) -> Steps[None]:
    """Yield a note for each. In a `child`, a file that crashes its reader costs only its own check."""
    if child is None:
        yield from _check(slides, 0, mpp, identity)
        return
    reached = 0

    def count(progress: Progress) -> Progress:
        nonlocal reached
        reached = max(reached, int(progress.done))
        return progress

    while reached < len(slides):
        job = Start(pickle.dumps(partial(_check, slides, reached, mpp, identity)))
        if not isinstance((yield from relayed(child.attempt(job), count)), Crash):
            return
        reached += 1


def _check(slides: Sequence[tuple[str, Path]], first: int, mpp: float | None, identity: Identity) -> Steps[None]:
    for done, (name, slide) in enumerate(slides[first:], first):
        # With a partial result, a child sends every report, and so says which slide it was at.
        yield Progress(_STAGE, done, len(slides), partial=name)
        if warning := coarseness_of(slide, mpp, identity):
            note = f"Warning: {name}: {warning} It will be slow, and its result not to be relied on."
            yield Progress(_STAGE, done, len(slides), note)
