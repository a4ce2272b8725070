"""Keeps a case's patient and accession number in the user's own folder, because people share folders of results.

A case's record holds a random token in the place of each. So it tells nothing of the text, and the text can be deleted
although the record is only ever added to.
"""

import json
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_mvh.files import digest_of, home_folder, remove, write_json
from napari_mvh.in_use import read_when_free
from napari_mvh.results.cases.particulars import IDENTIFIERS
from napari_mvh.text import tidy

_FORMAT_VERSION = 1


def token_for(text: str) -> str:
    """Store an identifier, and return the token that stands for it."""
    if not text:
        return ""
    token = secrets.token_hex(16)
    write_json(_file_of(token), {"format_version": _FORMAT_VERSION, "text": text})
    return token


def forget(token: str) -> None:
    remove(_file_of(token))


def revealed(stored: dict[str, Any]) -> dict[str, Any]:
    """Replace the tokens in a record or a sign-off. An identifier that another user typed is left out."""
    return with_identifiers(stored, {field: _text_of(stored.get(field, "")) for field in IDENTIFIERS})


def with_identifiers(values: dict[str, Any], identifiers: dict[str, str]) -> dict[str, Any]:
    """Return a record or a sign-off with other identifiers, also in the lines of its synopsis."""
    if (synopsis := values.get("synopsis")) is None:
        return values | identifiers
    by_title = {title: identifiers[field] for field, title in IDENTIFIERS.items()}
    name, *others = (line for line in synopsis["lines"] if line[0] not in by_title)
    lines = [name, *([title, tidy(text)] for title, text in by_title.items() if text), *others]
    return values | identifiers | {"synopsis": synopsis | {"lines": lines}}


def _text_of(token: str) -> str:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return token and str(json.loads(read_when_free(_file_of(token)))["text"])
    return ""


def _file_of(token: str) -> Path:
    return home_folder() / "private-patients" / "cases" / f"{digest_of(token)}.json"
