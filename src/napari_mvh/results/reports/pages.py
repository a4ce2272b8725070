"""Self-contained HTML pages, in which every value is escaped."""

import base64
from pathlib import Path

import jinja2

from napari_mvh.files import write_text
from napari_mvh.results.analysis import RESEARCH_USE


def write_page(path: Path, template: str, **values: object) -> None:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("napari_mvh.results.reports", "."), autoescape=True)
    write_text(path, environment.get_template(template).render(research_use=RESEARCH_USE, **values).strip() + "\n")


def data_url(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
