"""Writing a page of plain HTML as a PDF, with its title and the page's number at the foot of each page."""

import base64
import re
from functools import partial
from pathlib import Path

from qtpy.QtCore import QBuffer, QIODevice, QMarginsF, QRectF, Qt, QUrl
from qtpy.QtGui import (
    QAbstractTextDocumentLayout,
    QFont,
    QFontMetrics,
    QImage,
    QPageLayout,
    QPageSize,
    QPainter,
    QPdfWriter,
    QTextDocument,
)

from napari_mvh.files import replacing
from napari_mvh.gui.cases.page_breaks import Strip, cuts_in, pages_of
from napari_mvh.progress import raise_if_cancelled
from napari_mvh.results.analysis import RESEARCH_USE

_MARGINS_MM = QMarginsF(15, 15, 15, 10)
_WIDTH_PX, _HEIGHT_PX = 680, 980
"""The text area in CSS pixels, of which there are 96 to an inch. The page gives all its sizes in those."""
_FOOTER_LINE_PX = 14
_EMBEDDED_PICTURE = re.compile(r'<img src="data:image/\w+;base64,([^"]*)"')
_SPACE_CALLED_TAB = re.compile(rb"(\n<0001> <[0-9A-F]{4}> \[(?:<[0-9A-F]{4}> )*?)<0009>")
"""Qt's table from a font's glyphs to characters gives a tab for the space, so copied text would be full of tabs."""
_SCALES = (1, 0.97, 0.94, 0.91)
"""The print is made a little smaller if that saves a page."""


def write_pdf(path: Path, page: str) -> None:
    document = QTextDocument()
    document.setDefaultFont(_font(12))
    document.setUseDesignMetrics(True)
    document.setDocumentMargin(0)
    document.setHtml(_EMBEDDED_PICTURE.sub(partial(_as_resource, document), page))
    document.setTextWidth(_WIDTH_PX)
    cuts = cuts_in(document)
    by_scale = {scale: pages_of(cuts, _HEIGHT_PX / scale) for scale in _SCALES}
    scale, pages = min(by_scale.items(), key=lambda each: len(each[1]))
    title = document.metaInformation(QTextDocument.MetaInformation.DocumentTitle)
    # Qt does not report a failure to write a file, so the PDF is made in memory first.
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(buffer)
    writer.setPageSize(QPageSize(QPageSize.PageSizeId.A4))
    writer.setPageMargins(_MARGINS_MM, QPageLayout.Unit.Millimeter)
    writer.setTitle(title)
    painter = QPainter(writer)
    try:
        painter.scale(writer.width() / _WIDTH_PX, writer.width() / _WIDTH_PX)
        for number, strips in enumerate(pages, 1):
            raise_if_cancelled()
            if number > 1:
                writer.newPage()
            _draw_strips(painter, document, strips, scale)
            _draw_footer(painter, title, f"page {number} of {len(pages)}")
    finally:
        painter.end()
    with replacing(path) as temporary:
        temporary.write_bytes(_SPACE_CALLED_TAB.sub(rb"\1<0020>", buffer.data().data()))


def _as_resource(document: QTextDocument, picture: re.Match[str]) -> str:
    """Decode one picture and return its tag. Decoding them all in one call to Qt would stall the window."""
    name = f"picture{picture.start()}"
    pixels = QImage.fromData(base64.b64decode(picture[1]))
    document.addResource(QTextDocument.ResourceType.ImageResource, QUrl(name), pixels)
    return f'<img src="{name}"'


def _font(size_px: int) -> QFont:
    font = QFont("sans-serif")
    font.setStyleHint(QFont.StyleHint.SansSerif)
    font.setPixelSize(size_px)
    font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    # Any spacing turns off ligatures, which would be copied out of the PDF as odd letters.
    font.setLetterSpacing(QFont.SpacingType.AbsoluteSpacing, 1 / 64)
    return font


def _draw_strips(painter: QPainter, document: QTextDocument, strips: list[Strip], scale: float) -> None:
    layout = document.documentLayout()
    assert layout is not None
    y = 0.0
    for strip in strips:
        area = QRectF(0, strip.top, _WIDTH_PX, strip.height)
        context = QAbstractTextDocumentLayout.PaintContext()
        # Qt draws whatever touches the area. A neighbouring line would be invisible, but would still be copied.
        context.clip = area.adjusted(0, 1, 0, -1)
        painter.save()
        painter.translate((1 - scale) * _WIDTH_PX / 2, 0)
        painter.scale(scale, scale)
        painter.translate(0, y - strip.top)
        painter.setClipRect(area)
        layout.draw(painter, context)
        painter.restore()
        y += strip.height


def _draw_footer(painter: QPainter, title: str, page_number: str) -> None:
    font = _font(10)
    painter.setFont(font)
    painter.setPen(Qt.GlobalColor.black)
    line = QRectF(0, _HEIGHT_PX + _FOOTER_LINE_PX, _WIDTH_PX, _FOOTER_LINE_PX)
    painter.fillRect(QRectF(0, line.top() - 4, _WIDTH_PX, 0.5), Qt.GlobalColor.gray)
    painter.drawText(line, 0, QFontMetrics(font).elidedText(title, Qt.TextElideMode.ElideRight, _WIDTH_PX))
    line.translate(0, line.height())
    painter.drawText(line, 0, RESEARCH_USE)
    painter.drawText(line, Qt.AlignmentFlag.AlignRight, page_number)
