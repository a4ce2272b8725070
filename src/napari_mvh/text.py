"""Text as people save and type it."""

import re
import unicodedata
from pathlib import Path

from napari_mvh.errors import MvhError

# Among all encodings, a short text is taken for a rare one.
_ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
    "gb18030",
    "cp932",
    "cp1251",
]
_INVISIBLE = re.compile("[\0\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")


def decode_text(content: bytes, path: Path, refusal: type[MvhError], advice: str) -> str:
    """A file's content as text, in whichever encoding a spreadsheet or an editor saved it."""
    import chardet  # Importing it takes 50 ms, and most users of this module do not need it.

    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS, no_match_encoding=None)
    try:
        return content.decode(found["encoding"] or "utf-8")
    except UnicodeDecodeError as error:
        raise refusal(f"is not text in a known encoding. {advice}", path) from error


def tidy(text: str) -> str:
    """The text without the invisible differences that typing and pasting leave."""
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_line(error: BaseException) -> str:
    """Shorten another library's error to one line that fits into a message of ours."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
