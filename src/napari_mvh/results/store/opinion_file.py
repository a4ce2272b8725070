"""The case file, `.mvhcase`: one opinion as JSON. It holds no pixels, no label, no paths and no typed identifiers."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, BaseModel, Field, NonNegativeInt

from napari_mvh.errors import AnnotationError, StorageError
from napari_mvh.files import digest_of, read_at_most, require_known_version, write_text
from napari_mvh.results.analysis import RESEARCH_USE
from napari_mvh.results.cases.particulars import Particulars
from napari_mvh.results.cases.synopsis import Line
from napari_mvh.results.opinions.opinion import Opinion, Signature, SlideOpinion
from napari_mvh.results.remarks import MAX_NODES
from napari_mvh.results.store.review_file import SlideGeometry, as_geojson, from_geojson
from napari_mvh.slides.slide import MAX_MPP, MIN_MPP

CASE_SUFFIX = ".mvhcase"
FORMAT_VERSION = 1
_KIND = "napari-mvh case"
_MAX_MEGABYTES = 100
_ASK_AGAIN = "Ask for it to be sent again."
_KIND_WITHIN_BYTES = 200


class _Slide(BaseModel):
    name: str
    slide_key: str = Field(min_length=1)
    pixel_um: tuple[float, float] | None
    nodes: NonNegativeInt | None = Field(le=MAX_NODES)
    outlines: dict[str, Any]


class _Content(BaseModel):
    by: str
    at: AwareDatetime
    case: str
    particulars: Particulars
    figures: tuple[Line, ...]
    signatures: tuple[Signature, ...]
    is_signed_off: bool
    slides: tuple[_Slide, ...] = Field(min_length=1)


def write_opinion(path: Path, opinion: Opinion) -> str:
    """Write an opinion, and return its id."""
    slides = [
        {"name": slide.name, "slide_key": slide.key, "pixel_um": slide.pixel_um, "nodes": slide.nodes}
        | {"outlines": as_geojson(slide.review, SlideGeometry(slide.pixel_um))}
        for slide in opinion.slides
    ]
    content = _Content.model_validate(vars(opinion) | {"slides": slides}).model_dump(mode="json")
    checksum = _checksum(content)
    head = {"kind": _KIND, "format_version": FORMAT_VERSION, "use": RESEARCH_USE, "checksum": checksum}
    text = json.dumps(head | {"opinion": content}, separators=(",", ":"))
    if len(text) > _MAX_MEGABYTES << 20:
        raise StorageError(f"would be larger than the {_MAX_MEGABYTES} MB allowed. Delete some outlines.", path)
    write_text(path, text)
    return checksum


def read_opinion(path: Path) -> Opinion:
    data = read_at_most(path, _MAX_MEGABYTES, StorageError, "It is not a case file.")
    try:
        file = json.loads(data)
        if file["kind"] != _KIND:
            raise ValueError("it is of another kind")
        require_known_version(file.get("format_version"), FORMAT_VERSION, path)
        if _checksum(file["opinion"]) != file["checksum"]:
            raise ValueError("its checksum does not match")
        content = _Content.model_validate(file["opinion"])
        slides = tuple(_slide(slide, path) for slide in content.slides)
    except (ValueError, LookupError, TypeError, RecursionError, AnnotationError) as error:
        is_ours = _KIND.encode() in data[:_KIND_WITHIN_BYTES]
        cause = "is damaged, cut short or edited." if is_ours else "is not a case file of napari-mvh."
        raise StorageError(f"{cause} {_ASK_AGAIN}", path) from error
    values: dict[str, Any] = {**dict(content), "slides": slides, "id": file["checksum"]}
    return Opinion(**values)


def _slide(slide: _Slide, path: Path) -> SlideOpinion:
    if not all(MIN_MPP <= size <= MAX_MPP for size in slide.pixel_um or ()):
        raise ValueError("its pixel size is not plausible")
    review = replace(from_geojson(slide.outlines, path), slide_key=slide.slide_key)
    return SlideOpinion(slide.name, review, slide.pixel_um, slide.nodes)


def _checksum(content: object) -> str:
    """It covers the values and not the bytes, since a mail program may change white space."""
    return digest_of(json.dumps(content, sort_keys=True))
