"""Keeping the window responsive while other threads of this process work."""

import ctypes
import functools
import gc
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NICENESS = 5
"""Much more, and the work nearly stops on a computer that has other things to do."""
_SWITCH_SECONDS = 0.0002
_SELDOM = 1000

_lock = threading.Lock()
_workers = 0
_usual = sys.getswitchinterval(), gc.get_threshold()


@contextmanager
def in_the_background() -> Iterator[None]:
    """For the body of a worker thread.

    One redraw gives up Python's lock hundreds of times, and by default waits 5 ms for it each time. And once torch is
    loaded, a full garbage collection stops every thread for a third of a second, so those are made rare.
    """
    global _workers, _usual
    if sys.platform == "linux":  # where a priority is one thread's, and passes to the threads that it starts
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)
    with _lock:
        _workers += 1
        if _workers == 1:
            _usual = sys.getswitchinterval(), gc.get_threshold()
            sys.setswitchinterval(_SWITCH_SECONDS)
            gc.set_threshold(*_usual[1][:2], _SELDOM)
    try:
        yield
    finally:
        with _lock:
            _workers -= 1
            if not _workers:
                sys.setswitchinterval(_usual[0])
                gc.set_threshold(*_usual[1])


@functools.cache
def preload_torch() -> None:
    """Importing torch holds Python's lock while the system loads its libraries. A call through ctypes does not."""
    spec = importlib.util.find_spec("torch")
    if sys.platform != "linux" or "torch" in sys.modules or spec is None or spec.origin is None:
        return
    load, folder = ctypes.CDLL(None).dlopen, Path(spec.origin).parent / "lib"
    # With the flags that torch itself uses. If this fails, the import loads them as usual.
    load(os.fsencode(folder / "libtorch_global_deps.so"), os.RTLD_NOW | os.RTLD_GLOBAL)
    load(os.fsencode(folder / "libtorch.so"), os.RTLD_NOW)
