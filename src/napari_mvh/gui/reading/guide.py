"""The guide, which shows the manual's own Markdown pages in a window, with no browser and no network."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from qtpy.QtCore import Qt, QUrl
from qtpy.QtGui import QDesktopServices, QImage, QTextDocument
from qtpy.QtWidgets import QDialog, QTextBrowser, QWidget

import napari_mvh
from napari_mvh.gui.widgets.basic import button, row, stack

_FIRST_PAGE = "reviewing.md"
_WINDOW_PX = (860, 680)
_PICTURE_PX = 760
_STYLE = """
a { color: #0b5cad; }
p, li { line-height: 120%; }
h2 { margin-top: 24px; }
table { border-collapse: collapse; }
th, td { border: 1px solid #c8c8c8; padding: 4px; text-align: left; }
pre { white-space: pre-wrap; }
"""


def manual_folder() -> Path:
    """Return the copy of docs/ that a wheel holds, or docs/ itself in a checkout."""
    package = Path(napari_mvh.__file__).parent
    return package / "guide" if (package / "guide").is_dir() else package.parents[1] / "docs"


def page_html(path: Path) -> str:
    """Render a page. Its headings get the anchors that MkDocs gives them, which Qt's own Markdown reader does not."""
    try:
        text = path.read_text(encoding="utf-8")
    except OSError:
        text = "This page is not installed. Install napari-mvh again."
    markdown = MarkdownIt("js-default")
    tokens = markdown.parse(text)
    for token, following in pairwise(tokens):
        if token.type == "heading_open":
            words = re.sub(r"[^\w\s-]", "", following.content).strip().lower()
            token.attrSet("id", re.sub(r"[-\s]+", "-", words))
    return markdown.renderer.render(tokens, markdown.options, {})


class _Pages(QTextBrowser):
    def __init__(self) -> None:
        super().__init__()
        self.setStyleSheet("QTextBrowser { background: white; color: black; font-size: 15px; }")
        document = QTextDocument(self)
        document.setDefaultStyleSheet(_STYLE)
        document.setDocumentMargin(20)
        self.setDocument(document)
        self.setOpenLinks(False)
        self.anchorClicked.connect(self.go_to)

    def go_to(self, link: QUrl) -> None:
        url = self.source().resolved(link)
        if url.isLocalFile():
            self.setSource(url, QTextDocument.ResourceType.HtmlResource)
        else:
            QDesktopServices.openUrl(url)

    def loadResource(self, _kind: int, name: QUrl) -> Any:  # noqa: N802
        path = Path(self.source().resolved(name).toLocalFile())
        if path.suffix == ".md":
            return page_html(path)
        # Qt would shrink a picture without smoothing it, which makes the text in a screenshot unreadable.
        picture = QImage(str(path))
        ratio = self.devicePixelRatioF()
        picture = picture.scaledToWidth(round(_PICTURE_PX * ratio), Qt.TransformationMode.SmoothTransformation)
        picture.setDevicePixelRatio(ratio)
        return picture


class Guide(QDialog):
    """A window that stays open beside the slide, so that a reader can follow the guide step by step."""

    def __init__(self, parent: QWidget, sample_button: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Guide")
        self.resize(*_WINDOW_PX)
        self.pages = _Pages()
        self.back_button = button("‹ Back", self.pages.backward)
        self.back_button.setEnabled(False)
        self.pages.backwardAvailable.connect(self.back_button.setEnabled)
        stack(self, self.pages, row(self.back_button, QWidget(), sample_button, stretch=1), margin=6)

    def present(self) -> None:
        if self.pages.source().isEmpty():
            self.pages.go_to(QUrl.fromLocalFile(str(manual_folder() / _FIRST_PAGE)))
        self.show()
        self.raise_()
