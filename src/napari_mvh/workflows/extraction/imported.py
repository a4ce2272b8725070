"""Pairing feature files with their slides, which supply the geometry that the files do not state."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from napari_mvh.cohorts.names import Name, NameIndex
from napari_mvh.errors import SettingsError
from napari_mvh.features.placement import Hints, ImportSettings
from napari_mvh.slides.opening import open_slide
from napari_mvh.workflows.extraction.scale import GivenPixelSize
from napari_mvh.workflows.inputs.gathering import gather


def slides_for(files: Mapping[str, Path], settings: ImportSettings) -> dict[str, Path]:
    """Map each feature file's name to its slide. A file that matches no slide, or several, is left out."""
    for folder in (settings.slides, settings.coords):
        if folder is not None and not folder.exists():
            raise SettingsError("does not exist. Check its name.", folder)
    if settings.slides is None:
        return {}
    slides = gather([settings.slides])
    if len(files) == len(slides) == 1 and settings.slides.is_file():
        return dict(zip(files, slides.values(), strict=True))
    matches = NameIndex(slides).assign(Name(name, str(file)) for name, file in files.items())
    # If two files match one slide, either could belong to another slide. But a.h5 and a.pt count as one.
    claims = Counter(match.files for match, _ in {(match, name.parts) for name, match in matches.items()})
    return {
        name.text: slides[match.files[0]]
        for name, match in matches.items()
        if len(match.files) == 1 and claims[match.files] == 1
    }


def hints_for(settings: ImportSettings, mpp: float | None, slide: Path | None) -> Hints:
    hints = Hints(settings.anchored().coords, settings.tile_size, None if mpp is None else (mpp, mpp))
    if slide is None:
        return hints
    with open_slide(slide, mpp) as opened:
        size = (opened.width, opened.height)
        return replace(hints, pixel_um=opened.pixel_size, slide_size=size, bounds_origin=opened.bounds_origin)


def hints_in_cohort(settings: ImportSettings, mpp: float | None, slide: Path | None) -> Hints:
    """Return the hints for one of many slides, where `mpp` serves only a slide that states no pixel size."""
    return hints_for(settings, GivenPixelSize(mpp).for_slide(slide), slide)
