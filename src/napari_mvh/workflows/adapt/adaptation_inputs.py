"""The request to adapt an encoder, and the choice of the slides and tile pictures that it may use. Loads no torch."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from PIL import Image

from napari_mvh.cohorts.cohort import match_cohort, require_unambiguous
from napari_mvh.cohorts.labels import TableSettings, column_titles, read_labels
from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.seen import KnownAs
from napari_mvh.cohorts.spelling import identifier_key
from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.errors import CohortError, SettingsError
from napari_mvh.results.settings import EmbeddingSettings
from napari_mvh.training.adaptation.settings import AdaptationSettings
from napari_mvh.workflows.inputs.gathering import GivenSlide, gather_slides

_MAX_TILE_PX = 1024
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
_TIFF_TILE_WIDTH = 322
_TEST_FOLDERS = {"test", "testing"}


@dataclass(frozen=True)
class Adaptation:
    inputs: list[Path]
    out: Path
    encoder: EncoderSettings
    settings: AdaptationSettings
    embedding: EmbeddingSettings
    table: Path | None
    columns: TableSettings


@dataclass(frozen=True)
class Material:
    """The inputs that may be sampled."""

    slides: dict[str, GivenSlide]
    pictures: dict[Path, int]
    """Each tile picture, and its side in pixels."""
    seen: list[KnownAs]
    """The slides and patients that the inputs come from, as far as they are known."""
    notes: list[str]


def choose_material(inputs: Iterable[Path], table: Path | None, columns: TableSettings) -> Material:
    if (table is None) != (columns.split is None):
        raise SettingsError("--labels and --split go together: the table, and its column of train, val and test.")
    skipped: list[str] = []
    given = gather_slides(inputs, notes=skipped)
    files = {name: slide.path for name, slide in given.items()}
    sides = {path: side for path in files.values() if (side := _tile_side(path))}
    # A tile is taken to come from the slide that its folder is named after.
    origins = {
        name: str(PurePosixPath(name).parent if path in sides and "/" in name else name) for name, path in files.items()
    }
    sources = {origin: files[name] for name, origin in origins.items()}
    if table is None:
        allowed, notes = _outside_test_folders(sources)
    else:
        allowed, notes = _training_part(sources, table, columns)
    chosen = {name: path for name, path in files.items() if origins[name] in allowed}
    slides = {name: given[name] for name, path in chosen.items() if path not in sides}
    named = {origins[name] for name in chosen if name in slides or origins[name] != name}
    seen = [KnownAs(origin, allowed[origin]) for origin in named]
    return Material(slides, {path: sides[path] for path in chosen.values() if path in sides}, seen, skipped + notes)


def _tile_side(path: Path) -> int | None:
    """Return the side of a tile picture, or None for a slide.

    An unreadable file also counts as a slide, because opening it as one explains what is wrong.
    """
    if path.suffix.lower() not in _PICTURE_SUFFIXES:
        return None
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as picture:  # Pillow warns of large pictures.
            is_slide = max(picture.size) > _MAX_TILE_PX or _TIFF_TILE_WIDTH in getattr(picture, "tag_v2", ())
            return None if is_slide else min(picture.size)
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def _outside_test_folders(sources: Mapping[str, Path]) -> tuple[dict[str, str], list[str]]:
    held_out = {name for name in sources if _TEST_FOLDERS.intersection(name.casefold().split("/"))}
    notes = ["No split was given, so keep the slides that you will test on out of these inputs."]
    if held_out:
        notes.append(f"Left out, because they lie in a folder for testing: {first_few(sorted(held_out))}.")
    return {name: "" for name in sources if name not in held_out}, notes


def _training_part(
    sources: Mapping[str, Path], table: Path, columns: TableSettings
) -> tuple[dict[str, str], list[str]]:
    """Return the patient of each training slide, and notes for the user. The table needs no diagnoses."""
    if columns.split in column_titles(table, columns.sheet):
        columns = columns.model_copy(update={"target": columns.split})
    labels = read_labels(table, columns)
    require_unambiguous([row for row in labels.rows if row.part], table)
    held_out = {identifier_key(row.patient) for row in labels.rows if row.patient and row.part in ("val", "test")}
    members = [member for member in match_cohort(labels, sources).members if member.row.part == "train"]
    allowed = {member.name: member.row.patient for member in members if member.patient not in held_out}
    if not allowed:
        raise CohortError(
            "leaves none of these slides for training. Check its split and patient columns.",
            table,
        )
    notes = [f"{len(allowed)} of {len(sources)} slides are for training; the others are not sampled."]
    if shared := [member.row for member in members if member.name not in allowed]:
        notes.append(f"Left out, because their patients also have held-out slides: {first_few(shared)}.")
    return allowed, notes
