"""Sparing napari the work that it repeats for every change to a layer."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from napari.layers import Shapes, Vectors

_REDRAWING_EVENTS = ("data", "set_data", "edge_color", "edge_width", "highlight")


@contextmanager
def redrawn_once(layer: Shapes | Vectors) -> Iterator[None]:
    """Make several changes to a layer, and redraw it once afterwards.

    For each change, napari would otherwise build the layer's mesh and measure the extent of all layers.
    """
    with ExitStack() as stack:
        events = layer.events
        blockers = [stack.enter_context(events[name].blocker()) for name in _REDRAWING_EVENTS if name in events]
        if isinstance(layer, Shapes):
            stack.enter_context(layer.block_thumbnail_update())
        yield
        has_changed = any(blocker.count for blocker in blockers)
    if has_changed:
        layer.refresh(thumbnail=False)


def keep_width(layer: Shapes | Vectors, wanted: float) -> None:
    """Give a layer's lines a width, unless they are close to it, since that is slow in napari."""
    if np.size(layer.edge_width) and not 0.7 < np.median(layer.edge_width) / wanted < 1.4:
        layer.edge_width = wanted
        layer.refresh(thumbnail=False, extent=False)  # napari does not redraw shapes for a new width.
