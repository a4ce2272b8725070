"""The record of what an output was made from, which tells a batch whether the output is up to date."""

from pathlib import Path

from pydantic import Field

from napari_mvh.files import digest_of
from napari_mvh.settings import Settings


class Origin(Settings):
    """The input and the settings of an output. Only digests are stored, because a path could name a patient."""

    place: str = ""
    """A digest of where the input lies, as `place_of` gives it."""
    slide_key: str = Field("", alias="content")
    """The input's slide key."""
    inputs: str = ""
    """A digest of everything that the output depends on. If it is empty, a batch makes the output again."""
    review: str = ""
    """A digest of the review that a result's report shows."""
    report: str = ""
    """A digest of that report."""
    file_status: str = Field("", alias="stamp")
    """The input's file status, which is a digest of its size, times and inode."""
    checksum: str = Field("", alias="fingerprint")
    """The input's checksum. It is valid for as long as the file status stays the same."""


def place_of(path: Path) -> str:
    """Return a digest of a path. It is salted with the folder's inode, so that a guessed path cannot be tested."""
    path = path.absolute()
    try:
        return digest_of(str(path), path.parent.stat().st_ino)
    except OSError:
        return ""
