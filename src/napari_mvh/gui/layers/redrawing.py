"""Sparing napari the work that it repeats for every change to a layer."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from napari.layers import Layer, Shapes, Vectors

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


@contextmanager
def only_moved(layer: Layer) -> Iterator[None]:
    """Change a layer's transform without sending its data to the graphics card again."""
    with layer.events.set_data.blocker():
        yield
