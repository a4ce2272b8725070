"""Running a batch's jobs in a few child processes at once, so that each works while another waits.

One slide is opened and masked while a second is encoded and a third is scored and written. They are processes because
a GPU is fed by thousands of small calls, each of which would wait for Python's lock while a thread traced outlines.
"""

import pickle
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from napari_mvh.errors import MvhError
from napari_mvh.progress import Control, Progress, Steps, finish
from napari_mvh.workers.jobs import Crash, Done, Job, PutOff, Underway
from napari_mvh.workers.supervisor import Supervisor

SECONDS_WORTH_MORE_LANES = 30.0
"""A new lane spends several seconds on loading."""
_WARMING_UP = object()


@dataclass(frozen=True)
class LanePlan:
    further_lanes: Job
    """Run after a job, in the same process. It returns a pickled job that warms up each further lane, or None if it is
    too early to tell how many there is room for."""
    wind_down: Job
    """Run after the last job, in the same process."""
    has_failed: Callable[[Any], bool]
    """Whether a job's result is a failure, for which the other lanes' use of memory may be to blame."""


@dataclass(frozen=True)
class _Ended:
    result: object = None
    error: BaseException | None = None


class _Lane:
    """A child process, and the thread that passes on what it says."""

    def __init__(self, supervisor: Supervisor, events: "queue.SimpleQueue[tuple[_Lane, Progress | _Ended]]") -> None:
        self.supervisor = supervisor
        self.work: tuple[object, Job] | None = None
        self._events = events
        self._control = Control()
        self._thread: threading.Thread | None = None

    def start(self, key: object, job: Job) -> None:
        self.work = key, job
        self._thread = threading.Thread(target=self._follow, args=(pickle.dumps(job),), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._control.cancel()
        if self._thread is not None:
            self._thread.join()
        self.supervisor.close()

    def _follow(self, pickled_job: bytes) -> None:
        steps = self._control.steer(self.supervisor.run(pickled_job))
        try:
            self._events.put((self, _Ended(finish(steps, lambda progress: self._events.put((self, progress))))))
        except BaseException as error:
            self._events.put((self, _Ended(error=error)))


class _Lanes:
    def __init__(self, jobs: Sequence[tuple[object, Job]], first: Supervisor, plan: LanePlan) -> None:
        self._plan = plan
        self._waiting = deque(jobs)
        self._events: queue.SimpleQueue[tuple[_Lane, Progress | _Ended]] = queue.SimpleQueue()
        self._lanes = [_Lane(first, self._events)]
        self._to_try_alone: list[tuple[object, Job]] = []
        self._is_widened = False
        self._finished = 0
        self._started_at = time.monotonic()

    def close(self) -> None:
        for lane in self._lanes:
            lane.close()

    def run(self) -> Steps[None]:
        yield from self._drain()
        while len(self._lanes) > 1:
            self._lanes.pop().close()
        self._waiting.extend(self._to_try_alone)
        yield from self._drain()
        if self._lanes[0].supervisor.has_child:
            yield from self._lanes[0].supervisor.run(pickle.dumps(self._plan.wind_down))

    def _drain(self) -> Steps[None]:
        while self._waiting or any(lane.work and lane.work[0] is not _WARMING_UP for lane in self._lanes):
            for idle in self._lanes:
                if idle.work is None and self._waiting:
                    idle.start(*(work := self._waiting.popleft()))
                    yield Progress("Starting", partial=Underway(work[0]))
            lane, event = self._events.get()
            if lane not in self._lanes or lane.work is None:
                continue
            if isinstance(event, _Ended):
                yield from self._conclude(lane, lane.work, event)
            elif lane.work[0] is not _WARMING_UP:
                yield replace(event, partial=Underway(lane.work[0]))

    def _conclude(self, lane: _Lane, work: tuple[object, Job], ended: _Ended) -> Steps[None]:
        lane.work = None
        key, _ = work
        is_lost = ended.error is not None or isinstance(ended.result, Crash)
        if len(self._lanes) == 1:
            if ended.error is not None:
                raise ended.error
        elif key is _WARMING_UP or is_lost or self._plan.has_failed(ended.result):
            if is_lost:
                self._lanes.remove(lane)
                lane.close()
            if key is not _WARMING_UP:
                self._to_try_alone.append(work)
                yield Progress("", partial=PutOff(key))
            return
        if key is not _WARMING_UP:
            yield Progress("", partial=Done(key, ended.result))
            self._finished += 1
            if not (self._is_widened or is_lost) and self._seconds_left() > SECONDS_WORTH_MORE_LANES:
                self._widen(lane.supervisor)

    def _seconds_left(self) -> float:
        return (time.monotonic() - self._started_at) / self._finished * (len(self._waiting) - 1)

    def _widen(self, warm: Supervisor) -> None:
        with suppress(MvhError):  # one lane will do
            warm_ups = finish(warm.run(pickle.dumps(self._plan.further_lanes)))
            self._is_widened = warm_ups is not None
            for warm_up in warm_ups if isinstance(warm_ups, list) else ():
                self._lanes.append(_Lane(Supervisor(), self._events))
                self._lanes[-1].start(_WARMING_UP, partial(_run_pickled, warm_up))


def _run_pickled(job: bytes) -> Steps[Any]:
    """Unpickled by the batch's own process, it would make that load torch."""
    return pickle.loads(job)()


def run_in_lanes(jobs: Sequence[tuple[object, Job]], first: Supervisor, plan: LanePlan) -> Steps[None]:
    """Run the jobs in `first`'s child and, if the batch proves long, in more.

    A job that fails beside others is tried again at the end, alone.
    """
    with closing(_Lanes(jobs, first, plan)) as lanes:
        yield from lanes.run()
