"""A cache on disk of the features of single tiles.

There is one SQLite file for each slide, pixel size and recipe, with a row for each tile. Each batch is one transaction,
so a run that is stopped or killed keeps what it has done, and two runs can share a file.
"""

import sqlite3
import struct
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from napari_mvh.arrays import Floats, Mask
from napari_mvh.cache import keep_within_limit, mark_used
from napari_mvh.features.recipe import Recipe
from napari_mvh.files import cache_folder, digest_of

_FORMAT_VERSION = 5
_ROW_BYTES = 40
_HEAD = struct.Struct("<2id8s")
_CHECKSUM_BYTES = 4
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

Cell = tuple[int, int]
T = TypeVar("T")


class CachedTile(NamedTuple):
    std: float
    blurred: Mask
    """Marks which of the tile's 8 x 8 parts are out of focus."""
    appearance: Floats
    features: Floats | None
    """The encoder's output, or None for a featureless tile that was not embedded."""


def _packed(cell: Cell, tile: CachedTile) -> bytes:
    """Serialise a tile and its position, with a checksum, because SQLite does not notice damage within a row."""
    values = np.concatenate([tile.appearance, [] if tile.features is None else tile.features], dtype="<f4")
    body = _HEAD.pack(*cell, tile.std, np.packbits(tile.blurred).tobytes()) + values.tobytes()
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES) + body


def _unpacked(blob: object) -> tuple[Cell, CachedTile] | None:
    if not isinstance(blob, bytes) or len(blob) <= _CHECKSUM_BYTES + _HEAD.size:
        return None
    body = memoryview(blob)[_CHECKSUM_BYTES:]
    if zlib.crc32(body) != int.from_bytes(blob[:_CHECKSUM_BYTES]):
        return None
    column, row, std, bits = _HEAD.unpack_from(body)
    blurred = np.unpackbits(np.frombuffer(bits, np.uint8)).view(bool).reshape(8, 8)
    values = np.frombuffer(body, "<f4", offset=_HEAD.size)
    return (column, row), CachedTile(std, blurred, values[:4], values[4:] if len(values) > 4 else None)


class FeatureCache:
    """The cached tiles of one slide, at one pixel size and with one recipe.

    A failing cache only costs time, so errors are not raised. They are described in `problem`, and storing stops.
    """

    def __init__(self, slide_checksum: str, pixel_um: tuple[float, float], recipe: Recipe) -> None:
        described = recipe.model_dump_json(exclude={"feature_spec": {"encoder"}})
        key = digest_of(_FORMAT_VERSION, slide_checksum, tuple(map(float, pixel_um)), described)
        self.path: Path = cache_folder() / "features" / f"{key}.sqlite"
        self.problem = ""
        self._added_bytes = 0
        self._database: sqlite3.Connection | None = None

    def close(self) -> None:
        self._disconnect()
        if self._added_bytes:
            keep_within_limit(self._added_bytes)
            self._added_bytes = 0

    def _disconnect(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def load(self) -> dict[Cell, CachedTile]:
        """Return the tiles whose checksums are right. The others will be embedded again."""
        mark_used(self.path)
        query = "SELECT tile FROM tiles"
        return dict(self._try(lambda db: list(filter(None, (_unpacked(row[0]) for row in db.execute(query))))) or ())

    def store(self, tiles: Iterable[tuple[Cell, CachedTile]]) -> None:
        if self.problem:
            return
        rows = [(*cell, _packed(cell, tile)) for cell, tile in tiles]
        self._added_bytes += sum(_ROW_BYTES + len(row[-1]) for row in rows)
        self._try(lambda db: db.executemany("INSERT OR REPLACE INTO tiles VALUES (?, ?, ?)", rows))

    def _try(self, transaction: Callable[[sqlite3.Connection], T]) -> T | None:
        """Run a transaction. If the file is damaged, delete it and try once more. On other errors, set `problem`."""
        try:
            try:
                with self._connect() as database:
                    return transaction(database)
            except (sqlite3.Error, UnicodeError) as error:
                # A file that is locked, read-only or on a full disk is not damaged, and must not be deleted.
                if (getattr(error, "sqlite_errorcode", None) or sqlite3.SQLITE_CORRUPT) & 0xFF not in _DAMAGE:
                    raise
            self._disconnect()
            self.path.unlink(missing_ok=True)
            with self._connect() as database:
                return transaction(database)
        except (OSError, sqlite3.Error) as error:
            self._disconnect()
            self.problem = (
                f"Features could not be cached in {self.path.parent} ({error}), so the next analysis will start again. "
                "Set NAPARI_MVH_CACHE to another folder."
            )
            return None

    def _connect(self) -> sqlite3.Connection:
        if not self.path.exists():  # Another run may have cleared the cache.
            self._disconnect()
        if self._database is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # Cancelled work is closed by the garbage collector, which may run on any thread.
            self._database = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
            self._database.execute("PRAGMA synchronous = OFF")
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS tiles (col INT, row INT, tile BLOB, PRIMARY KEY (col, row))"
            )
        return self._database
