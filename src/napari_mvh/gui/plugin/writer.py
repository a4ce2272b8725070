"""The writer that saves any Shapes layer as GeoJSON, for File > Save Selected Layers."""

from pathlib import Path
from typing import Any

import napari
from napari.utils.notifications import show_warning

from napari_mvh.arrays import Floats
from napari_mvh.errors import MvhError
from napari_mvh.gui.layers.shapes import rois_of
from napari_mvh.gui.layers.stacking import slide_layers
from napari_mvh.gui.state.frame import FRAME_KEY, ROIS_KEY, Frame
from napari_mvh.regions.formats.geojson import write_geojson


def write_rois(path: str, data: list[Floats], state: dict[str, Any]) -> list[str]:
    frame = state["metadata"].get(FRAME_KEY) or _frame_on_screen() or Frame(Path(path), None)
    rois = state["metadata"][ROIS_KEY]() if ROIS_KEY in state["metadata"] else rois_of(data, state, frame)
    target = _with_suffix(Path(path))
    write_geojson(target, rois, frame.pixel_um, frame.bounds_origin)
    if empty := sum(roi.outline.is_empty for roi in rois):
        show_warning(f"{empty} of the shapes enclose no area, and were not exported.")
    return [str(target)]


def _with_suffix(typed: Path) -> Path:
    """Add the suffix, which napari's dialog does not. The dialog has then not asked about replacing that file."""
    if typed.suffix.lower() in (".geojson", ".json"):
        return typed
    target = typed.with_name(f"{typed.name}.geojson")
    if target.exists():
        raise MvhError("exists already. To replace it, type its whole name.", target)
    return target


def _frame_on_screen() -> Frame | None:
    viewer = napari.current_viewer()
    slides = [] if viewer is None else slide_layers(viewer)
    return slides[-1].metadata[FRAME_KEY] if slides else None
