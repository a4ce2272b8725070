"""Ending the processes that a worker has started, such as its tile readers, which would otherwise outlive it."""

from collections.abc import Sequence
from contextlib import suppress

import psutil


def descendants_of(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def end_all(processes: Sequence[psutil.Process]) -> None:
    """Ask processes to end. Killing them would also kill the resource tracker, which removes their semaphores."""
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()
