"""Long work is a generator that yields events, such as its progress, and returns its result."""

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


class Event:
    """Something that work reports while it runs. Callers tell events apart by their class, never by their text."""


@dataclass(frozen=True)
class Progress(Event):
    """How far the current stage has come. `total` is 0 when the length of the stage is unknown."""

    stage: str
    done: float = 0
    total: float = 0
    detail: str = ""
    """What is going on within a long stage. Unlike a new stage, it does not restart the estimate of the time left."""

    @property
    def text(self) -> str:
        return f"{self.stage} {self.detail}".strip()


@dataclass(frozen=True)
class MainProgress(Progress):
    """Progress through the stage that takes most of the work's time, such as embedding the tiles of a slide."""


@dataclass(frozen=True)
class Notice(Event):
    """Something to tell the user once, such as which device was chosen."""

    message: str
    is_warning: bool = False

    @property
    def text(self) -> str:
        return f"Warning: {self.message}" if self.is_warning else self.message


Steps: TypeAlias = Generator[Event, None, T]

Viewport: TypeAlias = tuple[float, float, float, float]
"""Left, top, right and bottom of what the user is looking at, in the slide's full-resolution pixels."""


class Control:
    """Passes cancellation and the viewport to work that runs on another thread."""

    def __init__(self) -> None:
        self._cancelled = threading.Event()
        self.viewport: Viewport | None = None

    def cancel(self) -> None:
        self._cancelled.set()

    @property
    def cancelled(self) -> bool:
        return self._cancelled.is_set()

    def steer(self, steps: Steps[T]) -> Steps[T]:
        """Run `steps` under this control. After `cancel`, their next step raises `CancelledError`."""
        try:
            while True:
                token = _active_control.set(self)
                try:
                    raise_if_cancelled()
                    event = next(steps)
                except StopIteration as end:
                    return end.value
                finally:
                    _active_control.reset(token)
                yield event
        finally:
            steps.close()


_active_control: ContextVar[Control | None] = ContextVar("active_control", default=None)


def raise_if_cancelled() -> None:
    """Let the user cancel code that cannot yield, such as the forward pass of a torch module."""
    control = _active_control.get()
    if control is not None and control.cancelled:
        raise CancelledError


def current_viewport() -> Viewport | None:
    control = _active_control.get()
    return None if control is None else control.viewport


def finish(steps: Steps[T], on_event: Callable[[Event], object] | None = None) -> T:
    """Run `steps` to their end on this thread and return the result."""
    try:
        while True:
            event = next(steps)
            if on_event is not None:
                on_event(event)
    except StopIteration as end:
        return end.value
    finally:
        steps.close()


def relayed(steps: Steps[T], change: Callable[[Event], Event | None]) -> Steps[T]:
    """Pass each event of `steps` through `change`, which drops an event by returning None."""
    return expanded(steps, lambda event: [] if (changed := change(event)) is None else [changed])


def expanded(steps: Steps[T], replacements: Callable[[Event], list[Event]]) -> Steps[T]:
    """Yield any number of events in the place of each event of `steps`."""
    try:
        while True:
            try:
                event = next(steps)
            except StopIteration as end:
                return end.value
            yield from replacements(event)
    finally:
        steps.close()


def within(stage: str, steps: Steps[T]) -> Steps[T]:
    """Show the stages of `steps` as parts of a larger stage."""
    return relayed(steps, lambda it: replace(it, stage=f"{stage}: {it.stage}") if isinstance(it, Progress) else it)


def throttled(steps: Steps[T], seconds: float) -> Steps[T]:
    """Report the progress within one stage at most once in so many seconds. All other events pass."""
    last_time = 0.0
    last_stage = ""

    def keep(event: Event) -> Event | None:
        nonlocal last_time, last_stage
        raise_if_cancelled()
        if isinstance(event, Progress):
            if event.stage == last_stage and time.monotonic() - last_time < seconds:
                return None
            last_time = time.monotonic()
            last_stage = event.stage
        return event

    return relayed(steps, keep)


def in_one_step(stage: str, call: Callable[[], T]) -> Callable[[], Steps[T]]:
    """Wrap a plain call so that it can be run wherever work with progress is expected."""

    def steps() -> Steps[T]:
        yield Progress(stage)
        return call()

    return steps


def in_background(call: Callable[[], T], status: Callable[[], Progress]) -> Steps[T]:
    """Run a blocking call, such as a download, on a thread and report `status`. Cancelling abandons the call."""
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
