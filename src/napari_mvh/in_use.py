"""Waiting for a file that another program holds open, which on Windows can be neither replaced nor removed."""

import errno
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from napari_mvh.errors import FileInUseError

T = TypeVar("T")

_PAUSES_SECONDS = (0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.4, 0.5, 0.5)
"""A virus scanner or a backup lets go within this time. A spreadsheet does not."""
_REFUSED = (errno.EACCES, errno.EBUSY)

_waited_for_in_vain: set[Path] = set()
"""These are not waited for again, or the window would stall at every edit for as long as such a file is open."""


def when_free(path: Path, action: Callable[[], T]) -> T:
    """Do something to a file or a folder, and try again for a moment if that is refused."""
    pauses = iter(() if path in _waited_for_in_vain else _PAUSES_SECONDS)
    while True:
        try:
            result = action()
        except OSError as error:
            if error.errno not in _REFUSED:
                raise
            if (pause := next(pauses, None)) is None:
                _waited_for_in_vain.add(path)
                cause = "is open in another program, or is protected. Close it there, and try again."
                raise FileInUseError(cause, path) from error
            time.sleep(pause)
        else:
            _waited_for_in_vain.discard(path)
            return result


def require_free(file: Path) -> None:
    """Wait until a file can be replaced. Giving it its own name changes nothing, but is refused while it is open."""
    when_free(file, lambda: file.replace(file))


def read_when_free(path: Path) -> bytes:
    return when_free(path, path.read_bytes)
