"""Cutting a laid-out document into pages, between its paragraphs and rows and never after a heading.

Qt's own page breaks cut rows in two and part headings from their pictures.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qtpy.QtGui import QTextBlock, QTextCursor, QTextDocument, QTextFormat

_LARGEST_GAP = 1 / 3
"""The share of a page that may stay empty so that a paragraph or a row is not cut, or so that a rule ends the page."""


class Strip(NamedTuple):
    """A band across the document."""

    top: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top


class Cut(NamedTuple):
    """A place at which a page may end."""

    y: float
    header: Strip | None = None
    """The header of the table that it cuts, which the next page repeats."""
    is_clean: bool = True
    """Whether it lies between paragraphs or rows, and not between the lines of one."""
    follows_rule: bool = False


def cuts_in(document: QTextDocument) -> list[Cut]:
    """Return the places at which a page may end, from top to bottom. The last is the document's end."""
    return [*_cuts(document), Cut(document.size().height())]


def pages_of(cuts: Sequence[Cut], height: float) -> list[list[Strip]]:
    """Return the strips that fill each page."""
    pages = []
    start = Cut(0)
    while start.y < cuts[-1].y:
        header = [] if start.header is None else [start.header]
        limit = start.y + height - sum(strip.height for strip in header)
        fitting = [cut for cut in cuts if start.y < cut.y <= limit]
        late = [cut for cut in fitting if cut.y > limit - _LARGEST_GAP * height]
        clean = [cut for cut in late if cut.is_clean]
        end = (clean or fitting or [Cut(limit)])[-1]
        end = cuts[-1] if cuts[-1].y <= limit else next((cut for cut in late if cut.follows_rule), end)
        pages.append([*header, Strip(start.y, end.y)])
        start = end
    return pages


def _cuts(document: QTextDocument) -> Iterator[Cut]:
    block = document.begin()
    is_after_heading = False
    while block.isValid():
        if (table := QTextCursor(block).currentTable()) is None:
            if block.text():
                follows_rule = (
                    block.previous().blockFormat().hasProperty(QTextFormat.Property.BlockTrailingHorizontalRulerWidth)
                )
                first, *others = _lines(block)
                yield from [] if is_after_heading else [Cut(first.top, follows_rule=follows_rule)]
                is_after_heading = block.blockFormat().headingLevel() > 0
                yield from (Cut(line.top, is_clean=False) for line in others if not is_after_heading)
            block = block.next()
            continue
        header_rows = table.format().headerRowCount()
        padding = table.cellAt(0, 0).format().toTableCellFormat().topPadding()
        rows = [
            [_lines(table.cellAt(row, column).firstCursorPosition().block()) for column in range(table.columns())]
            for row in range(table.rows())
        ]
        tops = [min(lines[0].top for lines in cells) - padding for cells in rows]
        header = Strip(tops[0], tops[header_rows]) if 0 < header_rows < len(rows) else None
        for row, cells in enumerate(rows):
            if row > header_rows or not (row or is_after_heading):
                yield Cut(tops[row], header if row else None)
            if header is not None:  # A table without a header holds pictures, which stay with their captions.
                yield from (Cut(line.top, header, is_clean=False) for line in max(cells, key=len)[1:])
        is_after_heading = False
        block = table.lastCursorPosition().block().next()


def _lines(block: QTextBlock) -> list[Strip]:
    document, text = block.document(), block.layout()
    assert document is not None and text is not None
    layout = document.documentLayout()
    assert layout is not None
    top = layout.blockBoundingRect(block).top()
    lines = (text.lineAt(number) for number in range(text.lineCount()))
    return [Strip(top + line.y(), top + line.y() + line.height()) for line in lines]
