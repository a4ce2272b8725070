"""Carrying an annotation file from one section of a block to another."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_mvh.errors import AlignmentError
from napari_mvh.progress import Notice, Progress, Steps
from napari_mvh.regions.formats.any_format import write_annotations
from napari_mvh.regions.roi import Roi
from napari_mvh.results.store.review_store import ReviewStore
from napari_mvh.slides.alignment.alignment import Trust
from napari_mvh.slides.alignment.matching import align_slides
from napari_mvh.slides.files.keys import slide_key_of
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.slide import Slide
from napari_mvh.workflows.align.carrying import Carried, carry
from napari_mvh.workflows.convert import AlignmentSettings, read_for_slide

_UNSURE_COMMENT = "Its place on this section is unsure."
_MAX_NAMED = 20


def align_annotations(
    source: Path, target: Path, annotations: Path, out: Path, settings: AlignmentSettings
) -> Steps[tuple[int, int]]:
    """Write the source's annotations in the target's pixels. Return how many were written, and how many were read."""
    kind = settings.format_for(out, annotations, source, target)
    with _opened(source, settings.mpp) as first, _opened(target, settings.mpp) as second:
        if settings.mpp is not None and settings.mpp not in (first.mpp, second.mpp):
            yield Notice("Both slides have a pixel size, so --mpp was not used.", is_warning=True)
        rois = read_for_slide(annotations, settings.origin_on(first), source)
        alignment = yield from align_slides(first, second)
    yield Notice(alignment.summary)
    carried = []
    for done, roi in enumerate(rois):
        yield Progress("Carrying the annotations", done, len(rois))
        carried.append(carry(roi, alignment))
    moved = [_as_new(each.roi, each.trust) for each in carried if each.roi is not None]
    if rois and not moved:
        raise AlignmentError(f"has all its annotations on tissue that was not found on {target.name}.", annotations)
    warnings = write_annotations(out, moved, kind, second.pixel_size, settings.origin_on(second))
    for warning in [*_doubts(rois, carried, target), *warnings]:
        yield Notice(warning, is_warning=True)
    return len(moved), len(rois)


def _opened(path: Path, mpp: float | None) -> Slide:
    """Open a slide with the pixel size that a reviewer gave it, or else that it states, or else `mpp`."""
    with open_slide(path) as slide:
        stated = slide.pixel_size
    return open_slide(path, ReviewStore(slide_key_of(path)).read().mpp or (mpp if stated is None else None))


def _as_new(roi: Roi, trust: Trust) -> Roi:
    """No model has scored this section's tissue, and nobody has accepted it."""
    return replace(
        roi,
        score=None,
        source="person",
        state="open" if roi.is_finding and roi.state == "accepted" else roi.state,
        comment=roi.comment if trust == Trust.SURE else f"{roi.comment} {_UNSURE_COMMENT}".strip(),
    )


def _doubts(rois: Sequence[Roi], carried: Sequence[Carried], target: Path) -> list[str]:
    kinds = {
        f"Left out, because their tissue was not found on {target.name}": [each.roi is None for each in carried],
        f"Partly left out, because some of their tissue was not found on {target.name}": [
            each.lost_parts > 0 for each in carried
        ],
        "Placed by a best guess, so check them": [each.trust == Trust.UNSURE for each in carried],
    }
    doubts = []
    for text, is_meant in kinds.items():
        names = [_title(rank, roi) for rank, (roi, meant) in enumerate(zip(rois, is_meant, strict=True), 1) if meant]
        more = f" and {len(names) - _MAX_NAMED:,} more" * (len(names) > _MAX_NAMED)
        doubts += [f"{text}: {', '.join(names[:_MAX_NAMED])}{more}."] if names else []
    return doubts


def _title(rank: int, roi: Roi) -> str:
    name = " ".join((roi.name or roi.class_name).split())
    return f"annotation {rank} ({name})" if name else f"annotation {rank}"
