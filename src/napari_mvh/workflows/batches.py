"""Progress through several slides."""

from napari_mvh.progress import Progress, Task, within
from napari_mvh.results.storage import Outcome


def as_item(task: Task[Outcome], name: str, index: int, count: int) -> Task[Outcome]:
    """Run one slide's task with its place in the batch shown, then yield its outcome as a partial result."""
    prefix = f"{name} ({index + 1} of {count})"
    outcome = yield from within(prefix, task)
    yield Progress(prefix, 1, 1, partial=outcome)
    return outcome
