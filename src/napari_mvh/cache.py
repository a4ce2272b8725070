"""The size of the cache, and keeping it within its limit."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from napari_mvh.errors import SettingsError
from napari_mvh.files import cache_folder, remove, sweep_parts

LIMIT_VARIABLE = "NAPARI_MVH_CACHE_GB"
_DEFAULT_LIMIT_GB = 20.0
# A user may point the cache at a folder that has a "features" of its own, so only our own names are ever deleted.
_OWN_NAMES = {
    "features": re.compile(r"[0-9a-f]{32}\.sqlite(-journal)?"),
    "digests": re.compile(r"[0-9a-f]{32}"),
    "worklists": re.compile(r"[0-9a-f]{32}\.(json|jpg)"),
    "encoders": re.compile(r"[0-9a-f]{32}"),
    "samples": re.compile(r"(synthetic-phantom|camelyon16-test_001)\.(tif|geojson)"),
}
_HEAD_START_SECONDS = 7 * 24 * 3600
"""How much longer encoders and samples stay than features, lest a long batch push out the very encoder that it uses."""
_SHARE_BETWEEN_TRIMS = 0.01

_added_since_trim: dict[Path, int] = {}


class _Entry(NamedTuple):
    used_at: float
    size: int
    path: Path


def cache_limit() -> int:
    """The size in bytes that the cache may grow to."""
    text = os.environ.get(LIMIT_VARIABLE) or str(_DEFAULT_LIMIT_GB)
    with suppress(ValueError, OverflowError):
        gigabytes = float(text.replace(",", "."))
        limit = round(gigabytes * 1e9)
        if limit >= 0:
            return limit
    raise SettingsError(f"{LIMIT_VARIABLE} must be a number of gigabytes, such as 50, and not '{text}'.")


def cache_sizes() -> dict[str, int]:
    """The bytes that each kind of entry takes."""
    return {kind: sum(entry.size for entry in _entries(kind)) for kind in _OWN_NAMES}


def mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def keep_within_limit(added_bytes: int) -> None:
    """Count an addition to the cache, and trim the cache if that is due.

    Listing the cache takes a while, so it is done for a process's first addition and then now and again.
    """
    limit = cache_limit()
    folder = cache_folder()
    _added_since_trim[folder] = _added_since_trim.get(folder, limit) + added_bytes
    if _added_since_trim[folder] >= _SHARE_BETWEEN_TRIMS * limit:
        _added_since_trim[folder] = 0
        trim_cache(int((1 - _SHARE_BETWEEN_TRIMS) * limit))


def trim_cache(size: int) -> None:
    """Remove what was used longest ago, until at most `size` bytes are left."""
    for kind in _OWN_NAMES:
        sweep_parts(cache_folder() / kind, recursively=False)
    newest_first = sorted((entry for kind in _OWN_NAMES for entry in _entries(kind)), reverse=True)
    total = 0
    for entry in newest_first:
        total += entry.size
        if total > size or not size:
            remove(entry.path)


def _entries(kind: str) -> list[_Entry]:
    head_start = 0 if kind == "features" else _HEAD_START_SECONDS
    entries = []
    with suppress(OSError):
        for path in (cache_folder() / kind).iterdir():
            if _OWN_NAMES[kind].fullmatch(path.name):
                with suppress(OSError):  # another run has just removed it
                    files = path.iterdir() if path.is_dir() else [path]
                    size = sum(file.stat().st_size for file in files)
                    entries.append(_Entry(path.stat().st_mtime + head_start, size, path))
    return entries
