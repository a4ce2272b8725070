"""Shared memory through which a reader process returns pixels. A pipe would cost a third as much as decoding them.

The buffers are Linux's anonymous files. Unlike /dev/shm in a container they have no size limit, and they vanish with
their process.
"""

import os
import queue
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_mvh.arrays import Pixels

_unused: queue.SimpleQueue[Path | None] = queue.SimpleQueue()


@contextmanager
def shared_buffer() -> Iterator[Path | None]:
    """Lend a buffer, as a path that other processes can open. Yield None on a system that has no such buffers."""
    try:
        buffer = _unused.get_nowait()
    except queue.Empty:
        buffer = None
        with suppress(AttributeError, OSError):
            # In some sandboxes, /proc knows this process by another number than getpid() gives.
            buffer = Path("/proc/self/fd").resolve(strict=True) / str(os.memfd_create("tiles"))
    try:
        yield buffer
    finally:
        _unused.put(buffer)  # Reusing a buffer is faster than allocating its memory again.


def write_pixels(pixels: Pixels, buffer: Path | None) -> bool:
    """Write pixels into another process's buffer. Return False if that is not possible."""
    if buffer is not None:
        with suppress(OSError), buffer.open("r+b") as file:
            file.write(pixels.data)
            file.flush()
            return True
    return False


def read_pixels(buffer: Path, pixels: Pixels) -> None:
    """Fill `pixels` from one of this process's buffers."""
    if os.preadv(int(buffer.name), [pixels.data], 0) != pixels.nbytes:
        raise MemoryError("a batch of tiles did not arrive whole")
