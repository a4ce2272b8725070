"""Decoding and tidying the text that people save and type, and small phrases for messages."""

import re
import unicodedata
from pathlib import Path

from napari_mvh.errors import MvhError

_INVISIBLE = re.compile("[\0\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")


def decode_text(content: bytes, path: Path, refusal: type[MvhError], advice: str) -> str:
    """Decode a file's content, in whichever encoding a spreadsheet or an editor saved it."""
    import chardet  # Importing it takes 50 ms, and most users of this module do not need it.

    found = chardet.detect(content, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(content) + 1)
    try:
        return content.decode(found["encoding"] or "")
    except (LookupError, UnicodeDecodeError) as error:
        raise refusal(f"is not text in a known encoding. {advice}", path) from error


def tidy(text: str) -> str:
    """Remove the invisible characters and extra spaces that typing and pasting leave."""
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_line(error: BaseException) -> str:
    """Shorten another library's error to one line that fits into a message of ours."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
