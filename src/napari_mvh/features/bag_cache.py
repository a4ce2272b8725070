"""The bags that were read last, kept in memory."""

import uuid
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from cachetools import LRUCache, cached

from napari_mvh.features.bag import Bag
from napari_mvh.features.feature_files import read_bag
from napari_mvh.features.placement import Hints

_BYTES = 1 << 29


class BagCache:
    """A reader of feature files that keeps the last bags in memory.

    It travels to another process empty. There, all copies of it are one, so successive jobs read a file once.
    """

    def __init__(self, token: str = "") -> None:
        self._token = token or uuid.uuid4().hex
        self._read = cached(LRUCache[object, Bag](_BYTES, lambda bag: bag.features.nbytes))(read_bag)

    def read(self, path: Path, hints: Hints) -> Bag:
        return self._read(path, hints)

    def __reduce__(self) -> tuple[Callable[[str], "BagCache"], tuple[str]]:
        return _in_this_process, (self._token,)


@lru_cache(maxsize=1)
def _in_this_process(token: str) -> BagCache:
    return BagCache(token)
