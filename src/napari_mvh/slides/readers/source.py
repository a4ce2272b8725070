"""The interface that every reader provides: a pyramid whose levels are stored in chunks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from napari_mvh.arrays import Pixels
from napari_mvh.errors import SlideError

GLASS = 255
"""The value that is painted where a file holds no pixels."""

NOT_BRIGHTFIELD = "Only brightfield colour slides, such as H&E, can be analysed."
CHANNELS = "separate channels, as in fluorescence"
GREY = "one grey channel"
_MICRONS_PER_UNIT = {
    **dict.fromkeys(("µm".casefold(), "um", "\\u00b5m", "micron", "micrometer"), 1.0),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
}


@dataclass(frozen=True)
class Level:
    """One resolution of a slide."""

    index: int
    """The stored level that holds the pixels."""
    width: int
    height: int
    downsample_x: float
    downsample_y: float
    chunk_width: int
    chunk_height: int
    shrink: int = 1
    """The factor by which the decoder itself reduces the stored level."""

    def shrunk(self, factor: int) -> "Level":
        return Level(
            self.index,
            math.ceil(self.width / factor),
            math.ceil(self.height / factor),
            self.downsample_x * factor,
            self.downsample_y * factor,
            self.chunk_width // factor,
            self.chunk_height // factor,
            factor,
        )

    def box_for(self, box: "Box") -> "Box":
        """Convert a full-resolution box to this level's pixels."""
        x, y = round(box.x / self.downsample_x), round(box.y / self.downsample_y)
        return Box(x, y, max(1, round(box.width / self.downsample_x)), max(1, round(box.height / self.downsample_y)))

    def chunk_box(self, column: int, row: int) -> "Box":
        """Return a chunk's box without its padding, in this level's pixels."""
        x, y = column * self.chunk_width, row * self.chunk_height
        return Box(x, y, min(self.chunk_width, self.width - x), min(self.chunk_height, self.height - y))

    def chunks_in(self, box: "Box") -> list[tuple[int, int]]:
        """Return the (column, row) of the chunks under a box that is given in this level's pixels."""
        right, bottom = min(box.x + box.width, self.width), min(box.y + box.height, self.height)
        if max(box.x, 0) >= right or max(box.y, 0) >= bottom:
            return []
        columns = range(max(box.x, 0) // self.chunk_width, math.ceil(right / self.chunk_width))
        rows = range(max(box.y, 0) // self.chunk_height, math.ceil(bottom / self.chunk_height))
        return [(column, row) for row in rows for column in columns]


class Box(NamedTuple):
    """A rectangle in pixels, from its top-left corner."""

    x: int
    y: int
    width: int
    height: int

    def scaled(self, factor: float) -> "Box":
        return Box(*(round(side * factor) for side in self))

    def overlaps(self, other: "Box") -> bool:
        in_x = self.x < other.x + other.width and other.x < self.x + self.width
        return in_x and self.y < other.y + other.height and other.y < self.y + self.height


class Patch(NamedTuple):
    """Pixels, and the parts of them that could not be read, in full-resolution pixels."""

    pixels: Pixels
    gaps: tuple[Box, ...] = ()


class Source(ABC):
    """One plane of one image in an open file. `decode` may be called from several threads at once."""

    reader: str
    levels: list[Level]
    """The levels, with the finest first."""
    stated_mpp: tuple[float, float] | None
    """Microns per pixel along x and y as the file states them, plausible or not."""
    mpp_source = "scanner's metadata"
    """Where in the file the pixel size is stated."""
    icc_profile: bytes | None = None
    bounds_origin = (0, 0)
    """The top-left corner of the scanned area, which QuPath takes as its origin."""
    glass_centre: tuple[float, float] | None = None
    """Where the centre of the glass slide is, in full-resolution pixels, if the scanner says."""
    may_be_mislabelled = False
    """Whether the colours depend on a label in the file that says if the tiles hold RGB or YCbCr."""
    ycbcr_levels: frozenset[int] = frozenset()
    """The stored levels for which `decode` returns YCbCr, which its caller has to convert."""
    rgb_levels: frozenset[int] = frozenset()
    """The stored levels that hold RGB whatever their label says. Not every reader can act on this."""

    @abstractmethod
    def decode(self, level: Level, column: int, row: int) -> Pixels | Patch | None:
        """Decode a chunk, which may be padded at the edge. Return None if it is absent, and raise if it is damaged."""


class Image(NamedTuple):
    name: str
    planes: list[Source]
    """The planes all have one size, and may be different scenes. An image that is not brightfield colour has none."""


def downsamples(full: Sequence[int], reduced: Sequence[int]) -> tuple[float, float]:
    """Return a level's reduction along x and y. A level of 4099 // 4 pixels was reduced by 4, and not by 4.003."""
    x, y = full[0] / reduced[0], full[1] / reduced[1]
    whole = max(1, round(x))
    is_whole = all(abs(side / whole - own) < 1 for side, own in zip(full, reduced, strict=True))
    return (whole, whole) if is_whole else (x, y)


def damaged(detail: object, path: Path) -> SlideError:
    return SlideError(f"is truncated or damaged ({detail}). Copy or download it again.", path)


def unsupported(kind: str, path: Path) -> SlideError:
    advice = "Export it from its maker's software as SVS or OME-TIFF."
    return SlideError(f"is {kind}, which is not supported. {advice}", path)


def not_brightfield(kind: str, path: Path) -> SlideError:
    return SlideError(f"is not a brightfield slide: it holds {kind}. {NOT_BRIGHTFIELD}", path)


def in_microns(size: object, unit: object) -> float | None:
    """Convert a stated length to microns. Return None if the length or its unit is invalid."""
    length = parse_mpp(size, None)
    per_unit = _MICRONS_PER_UNIT.get(str(unit).casefold().replace("metre", "meter").removesuffix("s"))
    return length[0] * per_unit if length and per_unit else None


def parse_mpp(along_x: object, along_y: object) -> tuple[float, float] | None:
    """Read a stated pixel size as two positive numbers, or None. Scanners in some countries write a decimal comma."""
    try:
        x, y = (float(str(value).replace(",", ".")) for value in (along_x, along_y or along_x))
    except ValueError:
        return None
    return (x, y) if 0 < x < math.inf and 0 < y < math.inf else None
