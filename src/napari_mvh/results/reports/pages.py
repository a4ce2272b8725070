"""Renders self-contained HTML pages, in which every value is escaped."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from numpy.typing import NDArray
from PIL import Image

from napari_mvh.files import write_text
from napari_mvh.results.analysis import RESEARCH_USE

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("napari_mvh.results.reports", "."), autoescape=True)


def write_page(path: Path, template: str, **values: object) -> None:
    write_text(path, page(template, **values))


def page(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(research_use=RESEARCH_USE, **values).strip() + "\n"


def embedded(pixels: NDArray[Any], kind: str) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, quality=85)
    return data_url(file.getvalue(), kind.lower())


def data_url(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
