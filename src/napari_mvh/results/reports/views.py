"""Pictures of what a pane of the window shows, read again from the slide at any size."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.files import replacing
from napari_mvh.regions.roi import Roi
from napari_mvh.results.reports.figure import Figure
from napari_mvh.slides.slide import Slide

_PRINT_PX, _PRINT_DPI = 3000, 300
"""A snapshot's longer side is 25 cm, which fills a page."""
_TEXT_SHARE = 1 / 50
_GAP_PX = 20


@dataclass(frozen=True)
class View:
    slide: Slide
    to_screen: Floats
    """The 3 x 3 affine matrix from the slide's pixels to the pane's."""
    size: tuple[int, int]
    pixel_um: tuple[float, float] | None
    rois: Sequence[Roi] = ()
    pointer: Roi | None = None
    """The selected finding, or a ring around its place if it is the other pane's. Its name is written beside it."""
    caution: str = ""

    def on_slide(self, points: Floats) -> Floats:
        return (points - self.to_screen[:2, 2]) @ np.linalg.inv(self.to_screen[:2, :2]).T

    def picture(self, scale: float, text_px: int) -> Pixels:
        size = round(scale * self.size[0]), round(scale * self.size[1])
        figure = Figure(self.slide, scale * self.to_screen[:2], size, self.pixel_um, text_px)
        shown = shapely.transform(shapely.box(0, 0, *self.size), self.on_slide)
        pointed = None if self.pointer is None else self.pointer.identity
        rois = [roi for roi in self.rois if roi.state != "rejected" and roi.identity != pointed]
        for index in sorted(shapely.STRtree([roi.drawn for roi in rois]).query(shown)):
            figure.draw(rois[index])
        if self.pointer is not None:
            # Where a ring reaches out of the view, the only room for its name is on the tissue that it points to.
            figure.draw(self.pointer, self.pointer.name if shown.contains(self.pointer.outline) else "")
        return figure.finished(self.caution)


def write_snapshot(path: Path, views: Sequence[View]) -> None:
    """Write the views side by side as a PNG at print size. It holds no name, label or metadata of any slide."""
    scale = _PRINT_PX / max(sum(view.size[0] for view in views), *(view.size[1] for view in views))
    panes = [Image.fromarray(view.picture(scale, round(_TEXT_SHARE * _PRINT_PX))) for view in views]
    lefts = np.cumsum([0, *(pane.width + _GAP_PX for pane in panes)]).tolist()
    sheet = Image.new("RGB", (lefts[-1] - _GAP_PX, max(pane.height for pane in panes)), "white")
    for pane, left in zip(panes, lefts, strict=False):
        sheet.paste(pane, (left, 0))
    with replacing(path) as temporary:
        sheet.save(temporary, "PNG", dpi=(_PRINT_DPI, _PRINT_DPI), compress_level=3)
