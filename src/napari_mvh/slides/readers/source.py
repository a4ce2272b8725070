"""What a file format must provide: a pyramid whose levels are stored in chunks."""

import math
from dataclasses import dataclass
from typing import Protocol

from napari_mvh.arrays import Pixels

GLASS = 255
"""What is painted where a file holds no pixels."""

NOT_BRIGHTFIELD = "Only brightfield colour slides, such as H&E, can be analysed."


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
    """Above 1 where the decoder itself reduces the stored level by that factor."""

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


class Source(Protocol):
    """An open file. `decode` may be called from several threads at once."""

    reader: str
    levels: list[Level]
    """Finest first."""
    stated_mpp: tuple[float, float] | None
    """Microns per pixel along x and y as the file states them, plausible or not."""
    mpp_source: str
    """Where in the file that is stated."""
    icc_profile: bytes | None
    bounds_origin: tuple[int, int]
    """Top-left corner of the scanned area, which QuPath takes as its origin."""

    def decode(self, level: Level, column: int, row: int) -> Pixels | None:
        """One chunk, or None where the scanner stored nothing. Chunks at the edge may be padded."""

    def close(self) -> None: ...


def parse_mpp(along_x: object, along_y: object) -> tuple[float, float] | None:
    """Read a stated pixel size as two positive numbers, or None. Scanners in some countries write a decimal comma."""
    try:
        x, y = (float(str(value).replace(",", ".")) for value in (along_x, along_y or along_x))
    except ValueError:
        return None
    return (x, y) if 0 < x < math.inf and 0 < y < math.inf else None
