"""Choosing the model for each slide of a lymph-node case, by its stain. Loads no torch."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from napari_mvh.cohorts.sections import NO_PROPOSAL, Proposal
from napari_mvh.cohorts.stains import Stain
from napari_mvh.errors import SlideError
from napari_mvh.features.feature_files import is_feature_file
from napari_mvh.models.card import ModelCard
from napari_mvh.models.catalogue import CYTOKERATIN_MODEL, DEFAULT_MODEL, find_model
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.slide import Slide
from napari_mvh.workflows.analysis.request import ModelFile, Request
from napari_mvh.workflows.analysis.slide_stain import is_he, thumbnail_of


def colours_in(slide: Slide) -> Stain | None:
    """Return H&E or another stain, or None if the slide has too little colour."""
    verdict = is_he(thumbnail_of(slide))
    return None if verdict is None else Stain.HE if verdict else Stain.OTHER


def colours_of(path: Path) -> Stain | None:
    with suppress(SlideError), open_slide(path) as slide:  # The slide's analysis will report the error.
        return colours_in(slide)
    return None


def model_instead_of(chosen: ModelCard, stain: Stain) -> ModelFile | None:
    """Return the model that must take the chosen one's place for a stain. Only a model for lymph nodes is replaced."""
    if chosen.size_rules is None or chosen.reads_chromogen == (stain == Stain.CYTOKERATIN):
        return None
    return bundled_model(DEFAULT_MODEL if chosen.reads_chromogen else CYTOKERATIN_MODEL)


@cache
def bundled_model(name: str) -> ModelFile:
    return ModelFile.read(find_model(name))


def for_its_stain(
    request: Request,
    proposal: Proposal | None,
    entered: Stain | None,
    find_colours: Callable[[Path], Stain | None] = colours_of,
) -> Request:
    """Return the request with the model for its slide's stain. A slide in no case keeps the chosen model."""
    is_unknown = proposal is None and entered is None
    if is_unknown or request.model.card.size_rules is None or is_feature_file(request.source):
        return request
    proposal = proposal or NO_PROPOSAL
    colours = find_colours(request.source) if proposal.depends_on_colours(entered) else None
    if (model := model_instead_of(request.model.card, proposal.stain(entered, colours))) is None:
        return request
    # One model's threshold means nothing to another.
    return replace(request, model=model, settings=request.settings.model_copy(update={"threshold": None}))
