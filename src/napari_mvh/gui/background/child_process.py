"""The worker process that holds a panel's model, so that the window's own process never loads torch."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from napari_mvh.errors import WorkerError
from napari_mvh.progress import Steps
from napari_mvh.workers.jobs import Crash
from napari_mvh.workers.messages import Preload
from napari_mvh.workers.supervisor import Supervisor


class ChildProcess:
    """Keeps an idle worker between jobs. Cancelling ends a job's worker, and the next job starts another at once."""

    def __init__(self) -> None:
        self._idle: list[Supervisor] = []
        """The idle worker, if any. It is a list because `pop` and `append` are thread-safe."""

    def preload(self, request: Preload) -> None:
        if not self._idle:
            supervisor = Supervisor(for_window=True)
            with suppress(WorkerError):  # The next job will meet the same error, and report it.
                supervisor.preload(request)
                self._idle.append(supervisor)

    def run(self, job: Callable[..., Steps[Any]], resident: type | None) -> Steps[Any]:
        supervisor = self._take() or Supervisor(for_window=True)
        try:
            result = yield from supervisor.run(job, resident)
        finally:
            if resident is None or self._idle or not supervisor.has_child:
                supervisor.close()
            else:
                self._idle.append(supervisor)
        if isinstance(result, Crash):
            raise WorkerError(
                f"The process that runs the model ended ({result.cause}). Memory may have run out, or a file may be "
                "damaged. None of your work is lost, and you can try again."
            )
        return result

    def release(self) -> None:
        while (supervisor := self._take()) is not None:
            supervisor.close()

    def _take(self) -> Supervisor | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None
