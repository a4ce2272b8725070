"""Jobs that real child processes run, and that leave their traces in a folder."""

import os
import subprocess
import sys
import time
from functools import partial

import loky

from napari_mvh.errors import EncoderError
from napari_mvh.progress import Progress


def nothing():
    yield Progress("Idle")


def fail():
    yield Progress("Loading")
    raise EncoderError("There is no room.")


def own_process():
    yield Progress("Working")
    return os.getpid()


def meet(folder, name, count):
    """Ends only once `count` jobs are under way at once."""
    (folder / name).write_text(str(os.getpid()))
    while len(list(folder.iterdir())) < count:
        yield Progress("Waiting")
        time.sleep(0.01)
    return os.getpid()


def crash_once(folder, how):
    """Runs beside two others, and on its first try dies or runs out of memory."""
    is_first_try = not (folder / how).exists()
    yield from meet(folder, how, 3)
    if is_first_try and how == "dies":
        os._exit(3)
    if is_first_try and how == "no memory":
        raise MemoryError
    return os.getpid()


def always_short_of_memory():
    yield Progress("Asking for memory")
    raise MemoryError("no room")


def start_a_reader():
    yield Progress("Starting a reader")
    return subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid


def start_a_pool():
    yield Progress("Starting readers")
    loky.get_reusable_executor(1).submit(int).result()
    return os.getpid()


def meeting(folder, count, of):
    return [(name, partial(meet, folder, name, of)) for name in map(str, range(count))]
