"""What the window remembers from one start to the next, apart from reviews. Losing it loses no work."""

from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, PositiveFloat

from napari_mvh.errors import StorageError
from napari_mvh.files import digest_of, home_folder, write_text


class _Memory(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
    kind: ClassVar[str]

    @classmethod
    def recall(cls, subject: str = "") -> Self:
        with suppress(OSError, ValueError):
            return cls.model_validate_json(cls._file(subject).read_bytes())
        return cls()

    def keep(self, subject: str = "") -> None:
        with suppress(StorageError, ValueError):
            write_text(self._file(subject), self.model_dump_json())

    @classmethod
    def _file(cls, subject: str) -> Path:
        return home_folder() / "window" / (f"{cls.kind}/{digest_of(subject)}.json" if subject else f"{cls.kind}.json")


class Reviewer(_Memory):
    kind = "reviewer"
    name: str = ""


class LastPlace(_Memory):
    kind = "last-place"
    folder: Path | None = None
    entry: str = ""
    """The open slide's name in that folder's list."""
    slide: Path | None = None
    """The open slide, if it is not in the folder."""
    model: str = ""
    centre: tuple[float, float] = (0, 0)
    """(x, y) in the slide's pixels."""
    zoom: PositiveFloat | None = None
    selected: str = ""
    """The id of an ROI."""


class FolderChoice(_Memory):
    """How a folder's slides are grouped. It is stored under the folder's path."""

    kind = "folders"
    rule: str | None = None


class Orientation(_Memory):
    """How the reviewer last turned a slide. It is stored under the slide key."""

    kind = "orientation"
    degrees: float = 0
    is_mirrored: bool = False


class LookedAt(_Memory):
    """The parts of a slide that the reviewer has looked at. They are stored under the slide key."""

    kind = "looked-at"
    boxes: tuple[tuple[int, int, int, int], ...] = ()
    """Left, top, right and bottom in the slide's pixels."""
    turned: tuple[tuple[tuple[int, int], ...], ...] = ()
    """The (x, y) corners of each view that was turned against the slide's sides."""


class UnusedGpuChoice(_Memory):
    """Whether the user has dismissed the warning of an unused GPU. It is stored under a digest of the setup."""

    kind = "gpu"
    is_dismissed: bool = False
