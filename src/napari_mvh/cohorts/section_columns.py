"""Reading the columns of a table of cases that give a slide's node, block, level and stain."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.sections import Section
from napari_mvh.cohorts.spelling import identifier_key, is_ditto, is_missing_value, label_key
from napari_mvh.cohorts.stains import stain_called
from napari_mvh.cohorts.tables import Table, column_key
from napari_mvh.errors import CohortError

_NODE_ID_COLUMNS = ("node_id", "node_no", "node_number")
_NODE_COLUMNS = ("node", "lymph_node")
"""Columns with these titles may also hold a kind of node, a count, or yes and no."""
_BLOCK_ID_COLUMNS = ("block_id", "block_no", "block_nr", "block_number", "block_name", "block_label", "cassette_id")
_BLOCK_COLUMNS = ("block", "cassette", "cassette_no", "paraffin_block", "tissue_block", "blk", "bloc", "blok")
_PART_COLUMNS = ("accession", "accession_no", "accession_number", "specimen", "specimen_id", "part", "part_id", "side")
"""Blocks may be numbered anew within each of these."""
_LEVEL_COLUMNS = ("level", "level_no", "level_number", "section_level", "cut_level", "section", "step", "stufe")
_STAIN_COLUMNS = ("stain", "staining", "stain_name", "stain_type", "stains", "färbung", "coloration")
_MARKER_COLUMNS = ("antibody", "marker", "immunostain", "ihc_marker")
_NO_BLOCK = re.compile(r"[^\W\d_]{3,}|no", re.IGNORECASE)
"""A plain word, such as FFPE or yes, says what kind of block there is, and not which."""


class SectionColumns:
    """Reads some `rows` of a table, case by case. What it does not understand is added to `warnings`."""

    def __init__(self, table: Table, rows: Iterable[int], warnings: list[str]) -> None:
        self._table = table
        self._warnings = warnings
        self._node = self._node_column()
        self._block = self._block_column()
        self._parts = [column for title in _PART_COLUMNS if (column := table.find(title)) is not None]
        self._level = table.find(*_LEVEL_COLUMNS)
        self._stains = (table.find(*_STAIN_COLUMNS), table.find(*_MARKER_COLUMNS))
        if unknown := {text for row in rows if (text := self._stain_text(row)) and not stain_called(text)}:
            cause = f"These stains in {table.path.name} are not understood: {first_few(sorted(unknown))}."
            warnings.append(f"{cause} Write H&E, cytokeratin or other.")

    def nodes(self, rows: Mapping[str, int]) -> dict[str, str]:
        """Return the key of each slide's node. `rows` has the number of each slide's row."""
        return {slide: identifier_key(node) for slide, row in rows.items() if (node := self._cell(row, self._node))}

    def sections(self, rows: Mapping[str, int]) -> dict[str, Section]:
        """Return what the table says of the slides of one case."""
        blocks = self._blocks(rows)
        # A block that has a node id on one of its slides has it on all.
        nodes = {identifier_key(blocks[slide]): self._cell(rows[slide], self._node) for slide in self.nodes(rows)}
        sections = {}
        for slide, row in rows.items():
            block = blocks[slide] and nodes.get(identifier_key(blocks[slide]), blocks[slide])
            level = self._cell(row, self._level)
            level = number if (number := label_key(level)).isdigit() else level
            sections[slide] = Section(block, level, stain_called(self._stain_text(row)))
        return {slide: section for slide, section in sections.items() if section != Section()}

    def _blocks(self, rows: Mapping[str, int]) -> dict[str, str]:
        """Name each slide's block, with its part if another part has a block of the same name."""
        blocks = {slide: self._cell(row, self._block) for slide, row in rows.items()}
        for column in self._parts if self._block is not None else ():
            parts = {slide: self._cell(row, column) for slide, row in rows.items() if blocks[slide]}
            found: dict[str, set[str]] = defaultdict(set)
            for slide in filter(parts.get, parts):
                found[identifier_key(blocks[slide])].add(identifier_key(parts[slide]))
            shared = [slide for slide in parts if len(found[identifier_key(blocks[slide])]) > 1]
            blocks |= {slide: f"{parts[slide]} {blocks[slide]}".strip() for slide in shared}
        return blocks

    def _stain_text(self, row: int) -> str:
        return " ".join(filter(None, (self._cell(row, column) for column in self._stains)))

    def _cell(self, row: int, column: int | None) -> str:
        if column is None:
            return ""
        if is_ditto(cell := self._table.rows[row][column]):
            cause = f"{self._table.describe_cell(row, column)} holds the ditto mark {cell}."
            raise CohortError(f"{cause} Write it out.", self._table.path)
        return "" if is_missing_value(cell) else cell

    def _node_column(self) -> int | None:
        table = self._table
        if (column := table.find(*_NODE_ID_COLUMNS)) is not None or (column := table.find(*_NODE_COLUMNS)) is None:
            return column
        return column if _are_node_ids(self._values(column), table.header[column]) else self._ignore(column, "node")

    def _block_column(self) -> int | None:
        table = self._table
        if (column := table.find(*_BLOCK_ID_COLUMNS)) is not None or (column := table.find(*_BLOCK_COLUMNS)) is None:
            return column
        cells = self._values(column)
        is_kind = bool(cells) and (all(map(_NO_BLOCK.fullmatch, cells)) or _are_flags(cells))
        return self._ignore(column, "block") if is_kind else column

    def _values(self, column: int) -> set[str]:
        cells = {row[column] for row in self._table.rows.values()}
        return {cell.casefold() for cell in cells if not (is_missing_value(cell) or is_ditto(cell))}

    def _ignore(self, column: int, what: str) -> int | None:
        cause = f"The column '{self._table.header[column]}' does not seem to hold ids of {what}s, and joins no slides."
        self._warnings.append(f"{cause} If it does, title it '{what}_id'.")
        return None


def _are_flags(cells: set[str]) -> bool:
    return cells <= {"y", "n", "j", "x"} or "0" in cells


def _are_node_ids(cells: set[str], title: str) -> bool:
    """An id is a letter or has a number, as in B, 2 and SLN1. Under "Lymph node", bare numbers may be counts."""
    is_count = column_key(title) != column_key("node") and all(cell.isdigit() for cell in cells)
    are_ids = all(len(cell) == 1 or (re.search(r"\d", cell) and not re.search("level|/", cell)) for cell in cells)
    return not cells or (are_ids and not _are_flags(cells) and not is_count)
