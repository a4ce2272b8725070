"""A page of plain HTML as a PDF."""

from pathlib import Path

from qtpy.QtCore import QBuffer, QIODevice, QMarginsF
from qtpy.QtGui import QPageLayout, QPageSize, QPdfWriter, QTextDocument

from napari_mvh.files import replacing

_MARGIN_MM = 0
"""Qt adds 20 mm of its own, which hold the page numbers."""


def write_pdf(path: Path, page: str) -> None:
    # Qt does not report a failure to write a file, so it writes to memory.
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(buffer)
    writer.setPageSize(QPageSize(QPageSize.PageSizeId.A4))
    writer.setPageMargins(QMarginsF(*[_MARGIN_MM] * 4), QPageLayout.Unit.Millimeter)
    document = QTextDocument()
    document.setHtml(page)
    writer.setTitle(document.metaInformation(QTextDocument.MetaInformation.DocumentTitle))
    document.print_(writer)  # type: ignore[attr-defined]  # the one name that PyQt and PySide share
    with replacing(path) as temporary:
        temporary.write_bytes(buffer.data().data())
