"""Writing a page of plain HTML as a PDF."""

from pathlib import Path

from qtpy.QtCore import QBuffer, QIODevice, QMarginsF
from qtpy.QtGui import QPageSize, QPdfWriter, QTextDocument

from napari_mvh.files import replacing


def write_pdf(path: Path, page: str) -> None:
    # Qt does not report a failure to write a file, so the PDF is made in memory first.
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(buffer)
    writer.setPageSize(QPageSize(QPageSize.PageSizeId.A4))
    writer.setPageMargins(QMarginsF())  # Qt adds 20 mm of its own, which hold the page numbers.
    document = QTextDocument()
    document.setHtml(page)
    writer.setTitle(document.metaInformation(QTextDocument.MetaInformation.DocumentTitle))
    document.print_(writer)  # type: ignore[attr-defined]  # Both PyQt and PySide have this name.
    with replacing(path) as temporary:
        temporary.write_bytes(buffer.data().data())
