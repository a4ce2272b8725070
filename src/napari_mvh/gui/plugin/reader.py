"""Files that are dropped on napari: slides become layers, and annotations and results go to the panel."""

import gc
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import napari
from napari.layers import Image
from qtpy.QtCore import QTimer

from napari_mvh.errors import MvhError, SlideError
from napari_mvh.gui.layers.read_ahead import ReadAhead
from napari_mvh.gui.state.frame import FRAME_KEY, SLIDE_KEY, Frame
from napari_mvh.progress import Viewport
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.slide import Slide

LayerData = tuple[Any, dict[str, Any], str]

_SNIFFED_BYTES = 4096
_FIRST_PICTURE_MS = 300
_ANNOTATIONS_ONLY = (".geojson", ".geojson.gz", ".ndpa", ".annotations")
_SLIDES_ONLY = (".svs", ".ndpi", ".scn", ".bif", ".mrxs", ".vms", ".vmu", ".svslide", ".vsi", ".isyntax", ".i2syntax")


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """Choose the reader for a dropped file.

    Declines other images in general formats, but takes a broken slide, in order to say what is wrong with it.
    """
    if not isinstance(path, str | Path):
        return None
    if _is_for_the_panel(Path(path)):
        return open_in_panel
    if Path(path).suffix.lower() not in _SLIDES_ONLY:
        try:
            open_slide(path).close()
        except SlideError:
            return None
    return read_slide


def _is_for_the_panel(path: Path) -> bool:
    """Whether it is annotations or a folder of results. Other JSON and XML files are left to other readers."""
    if path.is_dir():
        return (path / "result.json").is_file() or (path / "summary.csv").is_file()
    if path.suffix.lower() not in (".json", ".xml"):
        return path.name.lower().endswith(_ANNOTATIONS_ONLY) or (path.suffix.lower() == ".zip" and _packs_geojson(path))
    with suppress(OSError), path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES).replace(b"\0", b"")  # UTF-16 too
        return any(word in start for word in (b'"Feature', b'"coordinates"', b"Annotations", b'"elements"'))
    return False


def _packs_geojson(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return any(name.lower().endswith(".geojson") for name in archive.namelist())
    return False


def open_in_panel(path: str | Path) -> list[Any]:
    if (viewer := napari.current_viewer()) is None:
        raise MvhError("can be opened only in napari's window.", path)
    _, panel = viewer.window.add_plugin_dock_widget("napari-mvh", "Analyse a slide")
    panel.slides.follow_layers()
    panel.open(Path(path))
    return [(None,)]  # napari's sign for "read, but the reader adds no layer"


def read_slide(path: str | Path) -> list[LayerData]:
    gc.freeze()  # the first slide's imports make so many objects that Python would go through all of napari's
    try:
        layer = slide_layer(open_slide(path))
    finally:
        gc.unfreeze()
    if (viewer := napari.current_viewer()) is not None:
        after_the_first_picture(viewer)
    return [layer]


def slide_layer(slide: Slide) -> LayerData:
    from napari_mvh.slides.pyramid import lazy_pyramid  # a file that is declined need not wait for dask

    frame = Frame(slide.path, slide.pixel_size, slide.bounds_origin)
    pyramid = lazy_pyramid(slide)
    options = {
        "name": slide.path.name,
        "rgb": True,
        "multiscale": len(pyramid) > 1,
        "contrast_limits": (0, 255),
        "interpolation2d": "linear",
        "cache": False,  # the slide has its own, bounded cache; dask's may take a quarter of the memory
        "metadata": {SLIDE_KEY: slide, FRAME_KEY: frame},
    }
    return pyramid if len(pyramid) > 1 else pyramid[0], options | frame.raster(), "image"


def slide_layers(viewer: napari.Viewer) -> list[Image]:
    return [layer for layer in viewer.layers if SLIDE_KEY in layer.metadata]


def after_the_first_picture(viewer: napari.Viewer) -> None:
    """Start reading ahead, and show the scale bar: napari takes half a second over its first text."""

    def start() -> None:
        viewer.canvas.overlays.scale_bar.update({"visible": True, "box": True})
        for layer in slide_layers(viewer):
            ReadAhead.of(viewer, layer)

    # The wait starts when napari is next idle, which is after it has added the layer.
    QTimer.singleShot(0, lambda: QTimer.singleShot(_FIRST_PICTURE_MS, start))


def read_towards(viewer: napari.Viewer, view: Viewport) -> None:
    for layer in slide_layers(viewer)[-1:]:
        ReadAhead.of(viewer, layer).towards(view)
