"""A cache in memory of the most recently read bags."""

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
    """Reads feature files, and keeps the most recent bags in memory.

    It is pickled without its bags. All copies in a worker become one cache, so successive jobs read a file only once.
    """

    def __init__(self, token: str = "") -> None:
        self._token = token or uuid.uuid4().hex
        self._read = cached(LRUCache[object, Bag](_BYTES, lambda bag: bag.features.nbytes))(read_bag)

    def read(self, path: Path, hints: Hints) -> Bag:
        """This is a method so that it can be pickled, together with its cache."""
        return self._read(path, hints)

    def __reduce__(self) -> tuple[Callable[[str], "BagCache"], tuple[str]]:
        return _in_this_process, (self._token,)


@lru_cache(maxsize=1)
def _in_this_process(token: str) -> BagCache:
    return BagCache(token)
