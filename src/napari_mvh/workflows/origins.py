"""Digests of what an output is made from, by which a later run knows that it is current."""

from importlib.metadata import version
from pathlib import Path

from napari_mvh.features.origin import Origin, place_of
from napari_mvh.files import digest_of
from napari_mvh.results.settings import EmbeddingSettings
from napari_mvh.slides.discovery import content_key, fingerprint
from napari_mvh.slides.opening import prefers_openslide

_WITHOUT_EFFECT = {"device", "encoder_folder"}


def inputs_digest(source: Path, settings: EmbeddingSettings, *others: object) -> str:
    """A digest of a slide and its settings. `others` are plain values that also decide the output."""
    effective = (settings.model_dump(exclude=_WITHOUT_EFFECT), prefers_openslide())
    return digest_of(version("napari-mvh"), fingerprint(source), effective, *others)


def origin_of(source: Path, inputs: str) -> Origin:
    """An output's origin. Take it before the work, so that a slide which changes during the work is found outdated."""
    return Origin(place=place_of(source), content=content_key(source), inputs=inputs)
