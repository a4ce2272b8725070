"""Long work is a generator that yields `Progress` and returns its result."""

import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

from napari_mvh.errors import CancelledError

T = TypeVar("T")

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Progress:
    """Where some work stands. `total` is 0 when the stage's length is unknown."""

    stage: str
    done: float = 0
    total: float = 0
    note: str = ""
    """Something to tell the user once, such as the device that was chosen."""
    partial: object = None
    """A result so far, for callers that show one."""
    detail: str = ""
    """What is going on within a long stage. Unlike a new stage, it does not restart the estimate of the time left."""

    @property
    def text(self) -> str:
        return f"{self.stage} {self.detail}".strip()


Steps: TypeAlias = Generator[Progress, None, T]

Viewport: TypeAlias = tuple[float, float, float, float]
"""Left, top, right and bottom of what the user is looking at, in the slide's full-resolution pixels."""


class Control:
    """Carries a caller's wishes into work that runs on another thread."""

    def __init__(self) -> None:
        self._cancelled = threading.Event()
        self.viewport: Viewport | None = None

    def cancel(self) -> None:
        self._cancelled.set()

    @property
    def cancelled(self) -> bool:
        return self._cancelled.is_set()

    def steer(self, steps: Steps[T]) -> Steps[T]:
        """Run `steps` under this control; once cancelled, they end with `CancelledError`."""
        try:
            while True:
                token = _active_control.set(self)
                try:
                    raise_if_cancelled()
                    progress = next(steps)
                except StopIteration as end:
                    return end.value
                finally:
                    _active_control.reset(token)
                yield progress
        finally:
            steps.close()


_active_control: ContextVar[Control | None] = ContextVar("active_control", default=None)


def raise_if_cancelled() -> None:
    """A stopping point for code that cannot yield, such as the chunks of a torch module's forward pass."""
    control = _active_control.get()
    if control is not None and control.cancelled:
        raise CancelledError


def current_viewport() -> Viewport | None:
    control = _active_control.get()
    return None if control is None else control.viewport


def finish(steps: Steps[T], on_progress: Callable[[Progress], object] | None = None) -> T:
    """Run `steps` to their end on this thread and return the result."""
    try:
        while True:
            progress = next(steps)
            if on_progress is not None:
                on_progress(progress)
    except StopIteration as end:
        return end.value
    finally:
        steps.close()


def relayed(steps: Steps[T], change: Callable[[Progress], Progress | None]) -> Steps[T]:
    """`steps`, with each report passed through `change`, which drops one by returning None."""
    try:
        while True:
            try:
                progress = next(steps)
            except StopIteration as end:
                return end.value
            if (changed := change(progress)) is not None:
                yield changed
    finally:
        steps.close()


def within(stage: str, steps: Steps[T]) -> Steps[T]:
    """`steps`, with their stages shown as parts of a larger one."""
    return relayed(steps, lambda progress: replace(progress, stage=f"{stage}: {progress.stage}"))


def thinned(steps: Steps[T], seconds: float) -> Steps[T]:
    """`steps`, without reports that follow another too closely and bring no news."""
    last_time = 0.0
    last_stage = ""

    def keep(progress: Progress) -> Progress | None:
        nonlocal last_time, last_stage
        raise_if_cancelled()
        news = progress.note or progress.partial is not None or progress.stage != last_stage
        if not news and time.monotonic() - last_time < seconds:
            return None
        last_time = time.monotonic()
        last_stage = progress.stage
        return progress

    return relayed(steps, keep)


def in_one_step(stage: str, call: Callable[[], T]) -> Callable[[], Steps[T]]:
    """A call that has no progress to tell, as a function that starts such work."""

    def steps() -> Steps[T]:
        yield Progress(stage)
        return call()

    return steps


def in_background(call: Callable[[], T], status: Callable[[], Progress]) -> Steps[T]:
    """Make steps of a call that blocks, such as a download. Cancelling abandons the call."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    # A daemon, so that a stalled connection cannot hold up the program's exit.
    threading.Thread(target=run, daemon=True).start()
    while not wait([outcome], _POLL_SECONDS).done:
        yield status()
    return outcome.result()


class TimeLeft:
    """Estimates the rest of the current stage from its pace so far."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._last = Progress("")
        self._start_time = 0.0
        self._start_done = 0.0

    def seconds(self, progress: Progress) -> float | None:
        now = self._clock()
        last = self._last
        self._last = progress
        # What precedes the first advance, such as fetching an encoder, happens once and says nothing of the pace.
        getting_ready = last.done == 0 and progress.detail != last.detail
        if progress.stage != last.stage or progress.done < self._start_done or getting_ready:
            self._start_time = now
            self._start_done = progress.done
        advance = progress.done - self._start_done
        if advance <= 0 or not progress.total:
            return None
        return (now - self._start_time) / advance * (progress.total - progress.done)
