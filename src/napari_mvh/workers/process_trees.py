"""Ending the processes that another has started, such as its tile readers, which would outlive it."""

from collections.abc import Sequence
from contextlib import suppress

import psutil


def descendants_of(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def end_all(processes: Sequence[psutil.Process]) -> None:
    """They are not killed outright, so that the readers' resource tracker lives to remove their semaphores."""
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()
