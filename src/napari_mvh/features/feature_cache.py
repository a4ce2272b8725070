"""Features of single tiles, kept between runs.

There is one SQLite file for each slide, pixel size and recipe, with a row for each tile. A transaction for each batch
means that a run which is stopped, or killed, keeps what it had done, and that two runs can share a file.
"""

import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from napari_mvh.arrays import Floats
from napari_mvh.cache import keep_within_limit, mark_used
from napari_mvh.features.recipe import Recipe
from napari_mvh.files import cache_folder, digest_of

_FORMAT_VERSION = 3
_ROW_BYTES = 80

Cell = tuple[int, int]


class CachedTile(NamedTuple):
    std: float
    sharpness: float
    appearance: Floats
    features: Floats | None
    """The encoder's output, or None for a tile that was too flat to embed."""


def _packed(values: Floats) -> bytes:
    return values.astype("<f4").tobytes()


def _unpacked(blob: bytes) -> Floats:
    return np.frombuffer(blob, "<f4")


class FeatureCache:
    """The cached tiles of one slide, at one pixel size and with one recipe.

    A cache that fails costs only time, so it notes the `problem` and carries on without storing.
    """

    def __init__(self, slide_fingerprint: str, pixel_um: tuple[float, float], recipe: Recipe) -> None:
        described = recipe.model_dump_json(exclude={"identity": {"encoder"}})
        key = digest_of(_FORMAT_VERSION, slide_fingerprint, tuple(map(float, pixel_um)), described)
        self.path: Path = cache_folder() / "features" / f"{key}.sqlite"
        self.problem = ""
        self._added_bytes = 0
        self._database: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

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
        mark_used(self.path)
        try:
            try:
                return self._read()
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:  # not locked or read-only, but damaged
                self._disconnect()
                self.path.unlink(missing_ok=True)
                return self._read()
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)
            return {}

    def store(self, tiles: Iterable[tuple[Cell, CachedTile]]) -> None:
        if self.problem:
            return
        rows = [
            (*cell, std, sharpness, _packed(appearance), None if features is None else _packed(features))
            for cell, (std, sharpness, appearance, features) in tiles
        ]
        self._added_bytes += sum(_ROW_BYTES + len(row[-1] or b"") for row in rows)
        try:
            if not self.path.exists():  # another run has cleared the cache
                self._disconnect()
            with self._connect() as database:
                database.executemany("INSERT OR REPLACE INTO tiles VALUES (?, ?, ?, ?, ?, ?)", rows)
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)

    def _read(self) -> dict[Cell, CachedTile]:
        return {
            (column, row): CachedTile(std, sharpness, _unpacked(appearance), None if blob is None else _unpacked(blob))
            for column, row, std, sharpness, appearance, blob in self._connect().execute("SELECT * FROM tiles")
        }

    def _connect(self) -> sqlite3.Connection:
        if self._database is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # An abandoned task is closed by whichever thread collects it.
            self._database = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
            self._database.execute("PRAGMA synchronous = OFF")
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS tiles "
                "(col INT, row INT, std REAL, sharpness REAL, appearance BLOB, features BLOB, PRIMARY KEY (col, row))"
            )
        return self._database

    def _give_up(self, error: Exception) -> None:
        self._disconnect()
        self.problem = (
            f"Features could not be cached in {self.path.parent} ({error}), so the next analysis will start again. "
            "Set NAPARI_MVH_CACHE to another folder."
        )
