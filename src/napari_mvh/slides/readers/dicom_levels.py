"""Reading the size and the pixel spacing of each level in a DICOM series from its header."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from napari_mvh.slides.readers.padding import has_same_proportions

_SHARED_GROUPS_TAG = 0x52009229
"""What follows it describes each frame, and is slow to parse."""


class DicomLevel(NamedTuple):
    size: tuple[int, int]
    spacing_mm: float


def stated_levels(files: Iterable[Path]) -> dict[Path, DicomLevel]:
    """Describe the files that are levels of a pyramid, and that state their spacing."""
    from pydicom.filereader import read_partial

    levels = {}
    for file in files:
        # A damaged header can raise nearly anything, which the reader itself reports.
        with suppress(Exception), warnings.catch_warnings(action="ignore"), file.open("rb") as stream:
            header = read_partial(stream, lambda tag, _vr, _length: bool(tag > _SHARED_GROUPS_TAG))
            spacing = float(header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing[1])
            if header.ImageType[2] == "VOLUME" and spacing > 0:
                levels[file] = DicomLevel((header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows), spacing)
    return levels


def finest_spacings(levels: Iterable[DicomLevel]) -> dict[tuple[int, int], float]:
    """Return the finest spacing for each size. The coarsest levels have the same size if each is padded to one tile."""
    return dict(sorted(levels, reverse=True))


def holds_several_scans(spacings: Mapping[tuple[int, int], float]) -> bool:
    """Tell whether images of different shapes have the finest spacing, while the series does state coarser ones too.

    A series of just two images counts as well. Where many all state one spacing, a converter has only copied it.
    """
    finest = sorted(size for size, spacing in spacings.items() if spacing == min(spacings.values()))
    is_believable = len(finest) < len(spacings) or len(finest) == 2
    return is_believable and not all(has_same_proportions(finest[-1], size) for size in finest)
