"""Names and paths that Windows accepts."""

import os
import re
import sys
from pathlib import Path

_RESERVED = re.compile(r"^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³])(?= *(\.|$))", re.IGNORECASE)
_LONGEST_PATH = 247
"""Unless an administrator has lifted the limit, Windows refuses a longer folder. A file may have 259 characters."""
ROOM_FOR_FILES = 60
"""The characters that our own temporary folder and files add to the path of a folder."""
_EXTENDED = "\\\\?\\"
_EXTENDED_SHARE = "\\\\?\\UNC\\"


def portable_name(name: str) -> str:
    """Change each part of a relative path that Windows would alter, such as "S1 ", or take for a device, such as "AUX".

    It is done on every system, because folders of results are handed on.
    """
    return "/".join(_RESERVED.sub(r"\1_", part.rstrip(" .")) or "_" for part in name.split("/"))


def long_form(path: Path, room: int = ROOM_FOR_FILES) -> Path:
    """Return Windows's extended form of a path, which has no limit, if `room` more characters would be too many."""
    if sys.platform != "win32":
        return path
    absolute = os.path.abspath(path)  # noqa: PTH100 (resolving would rename a linked slide)
    if len(absolute) + room <= _LONGEST_PATH or absolute.startswith(_EXTENDED):
        return path
    return Path(_EXTENDED_SHARE + absolute[2:] if absolute.startswith("\\\\") else _EXTENDED + absolute)


def within_reach(path: Path) -> Path:
    """Return a file's or a folder's path in the extended form, if Windows needs that for it or for anything in it."""
    if sys.platform != "win32":
        return path
    top = long_form(path, _LONGEST_PATH)
    deepest = (len(folder) + 1 + max(map(len, files), default=0) for folder, _, files in os.walk(top))
    return long_form(path, max(deepest, default=len(str(top))) - len(str(top)))


def as_typed(text: str) -> str:
    """Show the extended paths in a text in their usual form."""
    return text.replace(_EXTENDED_SHARE, "\\\\").replace(_EXTENDED, "")
