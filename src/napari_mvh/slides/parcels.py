"""Memory through which a reading process hands pixels over. A pipe would cost a third as much as decoding them.

They are Linux's anonymous files, which have no limit as /dev/shm has in a container, and vanish with their process.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from napari_mvh.arrays import Pixels

_free: list["Parcel"] = []


class Parcel:
    """One is never closed, but used again, so its address cannot come to mean another file."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self.address: Path | None = None
        with suppress(AttributeError, OSError):
            self._file = open(os.memfd_create("tiles"), "rb")  # noqa: PTH123, SIM115
            # In some sandboxes, /proc knows this process by another number than getpid() gives.
            self.address = Path("/proc/self/fd").resolve(strict=True) / str(self._file.fileno())

    @staticmethod
    def take() -> "Parcel":
        try:
            return _free.pop()
        except IndexError:
            return Parcel()

    def give_back(self, *_: object) -> None:
        _free.append(self)

    def unpack(self, shape: tuple[int, ...]) -> Pixels:
        assert self._file is not None
        pixels = np.empty(shape, np.uint8)
        if os.preadv(self._file.fileno(), [pixels.data], 0) != pixels.nbytes:
            raise MemoryError("a batch of tiles did not arrive whole")
        return pixels


def pack(pixels: Pixels, address: Path | None) -> bool:
    """Put pixels into another process's parcel. False if there is no way to it."""
    with suppress(OSError):
        if address is not None:
            with address.open("r+b") as file:
                file.write(pixels.data)
            return True
    return False
