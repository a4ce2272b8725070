"""Measuring the cache, and deleting its oldest entries to keep it within its size limit."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from napari_mvh.errors import SettingsError
from napari_mvh.files import cache_folder, remove, sweep_parts

LIMIT_VARIABLE = "NAPARI_MVH_CACHE_GB"
_DEFAULT_LIMIT_GB = 20.0
# The cache may be set to a folder that holds a user's files too, so only names of these forms are ever deleted.
_OWN_NAMES = {
    "features": re.compile(r"[0-9a-f]{32}\.sqlite(-journal)?"),
    "digests": re.compile(r"[0-9a-f]{32}"),
    "worklists": re.compile(r"[0-9a-f]{32}\.(json|jpg)"),
    "encoders": re.compile(r"[0-9a-f]{32}"),
    "samples": re.compile(r"(synthetic-phantom|camelyon16-test_001)\.(tif|geojson)"),
}
_EXTRA_LIFE_SECONDS = 7 * 24 * 3600
"""Other entries are kept this much longer than features, so that a long batch does not evict its own encoder."""
_SHARE_BETWEEN_TRIMS = 0.01

_added_since_trim: dict[Path, int] = {}


class _CacheItem(NamedTuple):
    used_at: float
    size: int
    path: Path


def cache_limit() -> int:
    """Return the size in bytes that the cache may grow to."""
    text = os.environ.get(LIMIT_VARIABLE) or str(_DEFAULT_LIMIT_GB)
    with suppress(ValueError, OverflowError):
        gigabytes = float(text.replace(",", "."))
        limit = round(gigabytes * 1e9)
        if limit >= 0:
            return limit
    raise SettingsError(f"{LIMIT_VARIABLE} must be a number of gigabytes, such as 50, and not '{text}'.")


def cache_sizes() -> dict[str, int]:
    """Return the bytes that each kind of entry takes."""
    return {kind: sum(entry.size for entry in _entries(kind)) for kind in _OWN_NAMES}


def mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def keep_within_limit(added_bytes: int) -> None:
    """Count an addition to the cache, and trim the cache if that is due.

    Listing the cache is slow, so it is trimmed at a process's first addition, and then after each 1% of the limit.
    """
    limit = cache_limit()
    folder = cache_folder()
    _added_since_trim[folder] = _added_since_trim.get(folder, limit) + added_bytes
    if _added_since_trim[folder] >= _SHARE_BETWEEN_TRIMS * limit:
        _added_since_trim[folder] = 0
        trim_cache(int((1 - _SHARE_BETWEEN_TRIMS) * limit))


def trim_cache(size: int) -> None:
    """Delete the least recently used entries until at most `size` bytes are left."""
    for kind in _OWN_NAMES:
        sweep_parts(cache_folder() / kind, recursively=False)
    newest_first = sorted((entry for kind in _OWN_NAMES for entry in _entries(kind)), reverse=True)
    total = 0
    for entry in newest_first:
        total += entry.size
        if total > size or not size:
            remove(entry.path)


def _entries(kind: str) -> list[_CacheItem]:
    extra_life = 0 if kind == "features" else _EXTRA_LIFE_SECONDS
    entries = []
    with suppress(OSError):
        for path in (cache_folder() / kind).iterdir():
            if _OWN_NAMES[kind].fullmatch(path.name):
                with suppress(OSError):  # Another run may have just deleted it.
                    files = path.iterdir() if path.is_dir() else [path]
                    size = sum(file.stat().st_size for file in files)
                    entries.append(_CacheItem(path.stat().st_mtime + extra_life, size, path))
    return entries
