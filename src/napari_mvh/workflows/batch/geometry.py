"""Finding the pixel size and origin that a slide's outlines are measured and exported with."""

from contextlib import suppress
from pathlib import Path

from napari_mvh.errors import MvhError
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.review import Review
from napari_mvh.results.store.review_file import SlideGeometry
from napari_mvh.slides.opening import open_slide


def geometry_of(slide: Path, analysis: Analysis | None, review: Review) -> SlideGeometry:
    """Take them from the analysis. The slide itself is opened only if it has outlines but no result."""
    if analysis is not None and analysis.layout is not None:
        return SlideGeometry(analysis.layout.pixel_um, analysis.layout.bounds_origin)
    if review.kept:
        with suppress(MvhError), open_slide(slide if analysis is None else analysis.source, review.mpp) as opened:
            return SlideGeometry(opened.pixel_size, opened.bounds_origin)
    return SlideGeometry()
