"""What an output was made from. By this a batch knows what is done, and whose a name is."""

from pathlib import Path

from pydantic import Field

from napari_mvh.files import digest_of
from napari_mvh.settings import Settings


class Origin(Settings):
    """The input and the settings that an output was made from, as digests only, since a path could name a patient."""

    place: str = ""
    """A digest of the input's path."""
    slide_key: str = Field("", alias="content")
    """The input's slide key."""
    inputs: str = ""
    """A digest of everything that the output depends on. Empty if no batch is to trust it."""
    review: str = ""
    """A digest of the review that a result's report shows."""
    report: str = ""
    """A digest of that report."""
    file_status: str = Field("", alias="stamp")
    """A digest of what the file system said of the input."""
    checksum: str = Field("", alias="fingerprint")
    """A digest of every byte of the input, which holds as long as `file_status` does."""


def place_of(path: Path) -> str:
    return digest_of(str(path.absolute()))
