"""Looking up encoders in the catalogue, and the settings that choose one. It imports no torch."""

import logging
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path, PurePosixPath, PureWindowsPath

from pydantic import Field, field_validator

from napari_mvh.encoders.catalogue.entry import CatalogueEntry
from napari_mvh.encoders.catalogue.general_models import GENERAL_MODELS
from napari_mvh.encoders.catalogue.pathology_models import PATHOLOGY_MODELS
from napari_mvh.features.recipe import Pooling, Stain
from napari_mvh.settings import Settings

ENTRY_POINT_GROUP = "napari_mvh.encoders"

_log = logging.getLogger(__name__)


@cache
def known_encoders() -> Mapping[str, CatalogueEntry]:
    """Return our encoders and those that other packages add. Theirs cannot replace ours, and are skipped if broken."""
    known = GENERAL_MODELS | PATHOLOGY_MODELS
    for point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry = point.load()
            if not isinstance(entry, CatalogueEntry):
                raise TypeError("it is not a CatalogueEntry")
        except Exception as error:  # Another package may raise anything.
            _log.warning("The encoder '%s' cannot be loaded from %s (%s).", point.name, point.value, error)
        else:
            known.setdefault(point.name, entry)
    return known


def find_entry(encoder: str) -> CatalogueEntry | None:
    """Find an entry by our name or its Hugging Face name, in any letter case, or by a folder that is named after it."""
    if is_absolute(encoder):
        return _entry_for_folder(PureWindowsPath(encoder.casefold()).parts)  # A Windows path splits at both slashes.
    wanted = encoder.casefold()
    by_name = (entry for name, entry in known_encoders().items() if name.casefold() == wanted)
    by_hub_name = (entry for entry in known_encoders().values() if entry.hub_name.casefold() == wanted)
    return next(by_name, None) or next(by_hub_name, None)


def is_absolute(encoder: str) -> bool:
    """Tell whether this is an absolute path on any system, since a model file may come from another one."""
    return PureWindowsPath(encoder).is_absolute() or PurePosixPath(encoder).is_absolute()


def _entry_for_folder(parts: tuple[str, ...]) -> CatalogueEntry | None:
    """Find the pathology model that a folder is named after. Other encoders are fully described by their own files."""
    for name, entry in PATHOLOGY_MODELS.items():
        owner, _, repository = entry.hub_name.casefold().partition("/")
        in_cache = parts[-3:-1] == (f"models--{owner}--{repository}", "snapshots")
        if in_cache or parts[-1] in (repository, name.casefold()):
            return entry
    return None


class EncoderSettings(Settings):
    encoder: str = "dinov2-small-half"
    """A name from 'list encoders', a Hugging Face name, a folder with a model's files, or a file from 'adapt'."""
    tile_px: int | None = Field(None, ge=32, le=1024)
    """Side of a tile, in pixels. By default the encoder's own, which is mostly 224."""
    tile_mpp: float | None = Field(None, ge=0.05, le=100)
    """Microns per pixel of a tile. By default the encoder's own, which is mostly 0.5."""
    layer: int | None = Field(None, ge=1)
    """Stop after this many blocks or stages of the encoder."""
    pooling: Pooling | None = None
    """The class token (cls), the mean over patches (mean), both (cls+mean), or the model's own pooling (pooler)."""
    stain: Stain | None = None
    """Normalise each slide's colours first: macenko, reinhard, or none."""

    @field_validator("encoder", mode="before")
    @classmethod
    def _path_as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, Path) else value
