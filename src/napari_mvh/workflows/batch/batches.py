"""Getting through many slides: what is done is skipped, and no slide stops the rest."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from napari_mvh.cache import cache_limit
from napari_mvh.errors import (
    DiskFullError,
    EncoderError,
    FeatureError,
    MvhError,
    SlideError,
    StorageError,
    WorkerError,
)
from napari_mvh.failures import require_torch, traceback_of
from napari_mvh.features.feature_files import is_feature_file
from napari_mvh.features.origin import Origin, place_of
from napari_mvh.features.recipe import Identity
from napari_mvh.files import sweep_parts, taking_turns
from napari_mvh.progress import Progress, Steps
from napari_mvh.results.settings import EmbeddingSettings
from napari_mvh.results.store.summary import Outcome, update_summary
from napari_mvh.slides.files.identity import content_key, is_same_slide, size_on_disk
from napari_mvh.workers.jobs import Crash, Done, Job, PutOff, Underway, WorkerSettings
from napari_mvh.workers.lanes import run_in_lanes
from napari_mvh.workers.messages import Preload
from napari_mvh.workers.running import run_jobs
from napari_mvh.workers.supervisor import Supervisor
from napari_mvh.workflows.analysis.request import SLOW_TO_IMPORT
from napari_mvh.workflows.extraction.scale import warn_of_coarse_slides
from napari_mvh.workflows.extraction.warm_encoders import plan_lanes

EMBEDDING_STAGE = "Embedding tiles"
_SECONDS_BETWEEN_SUMMARIES = 30


@dataclass(frozen=True)
class Item:
    name: str
    source: Path
    slide: Path | None = None
    """The slide that a feature file was made from, if it is at hand."""


@dataclass(frozen=True)
class Work(ABC):
    """What is to be done with each slide. It travels to the workers, and only `make` may load torch."""

    out: Path
    settings: EmbeddingSettings

    @property
    def classes(self) -> Sequence[str] | None:
        """Those that have probabilities. None for work that gives no verdicts."""
        return None

    @property
    @abstractmethod
    def recipe(self) -> Identity | None:
        """The tiles that are cut from slides."""

    @abstractmethod
    def finished(self, item: Item) -> Outcome | None:
        """The stored outcome, if nothing is left to do for this slide."""

    @abstractmethod
    def output_of(self, item: Item) -> Path: ...

    @abstractmethod
    def make(self, item: Item) -> Steps[Outcome]: ...

    def failed(self, item: Item, error: str) -> Outcome:
        return Outcome(item.name, "failed", error=error)

    def attempt(self, item: Item) -> Steps[Outcome]:
        """A worker's job. It raises only what would befall every other slide too."""
        if not self.out.is_dir():
            raise WorkerError(
                "is not there for a worker. Workers must see the same files under the same paths.", self.out
            )
        try:
            if (outcome := self.finished(item)) is not None:  # by another run, meanwhile
                return outcome
            require_torch()
            return (yield from self.make(item))
        except DiskFullError:
            raise
        except (SlideError, FeatureError, StorageError) as error:
            return replace(self.failed(item, str(error)), traceback=traceback_of(error))
        except (MvhError, ImportError):
            raise
        except Exception as error:  # such as want of memory
            cause = MvhError(f"could not be processed ({type(error).__name__}: {error}).", item.source)
            return replace(self.failed(item, str(cause)), traceback=traceback_of(error))


def crash_error(crash: Crash, source: Path) -> SlideError:
    return SlideError(
        f"ended the process that read it ({crash.cause}). It may be damaged, or memory too small.", source
    )


def is_output_of(origin: Origin | None, source: Path) -> bool | None:
    """Whether an output is of this slide, changed or moved; None if it is nobody's."""
    if origin is None or not origin.content:
        return None
    with suppress(SlideError):
        return origin.place == place_of(source) or is_same_slide(origin.content, content_key(source))
    return False


def run_batch(
    work: Work, items: Sequence[Item], workers: WorkerSettings, notes: Sequence[str] = ()
) -> Steps[list[Outcome]]:
    """Do the work for every slide. Each outcome is also yielded as a partial result, and entered in summary.csv."""
    cache_limit()  # a wrong one is refused now, and not after the first slide
    notices = update_summary(work.out, [], work.classes)  # and so is a folder that cannot be written
    for note in (*notes, *notices):
        yield Progress("Looking for finished slides", note=f"Warning: {note}")
    sweep_parts(work.out)
    outcomes: dict[str, Outcome] = {}
    child = Supervisor()
    try:
        for done, item in enumerate(items):
            outcome = None
            with suppress(MvhError):  # the attempt will say what is wrong with the slide
                outcome = work.finished(item)
            if outcome is not None:
                outcomes[item.name] = outcome
            yield Progress("Looking for finished slides", done, len(items), partial=outcome)
        if outcomes:
            yield Progress("Looking for finished slides", note=f"{len(outcomes)} of {len(items)} were done already.")
        slides = [(i.name, i.source) for i in items if i.name not in outcomes and not is_feature_file(i.source)]
        if slides and workers.is_default:
            child.preload(Preload(SLOW_TO_IMPORT))
        if slides and work.recipe is not None:
            checker = None if workers.workers == 0 else child
            yield from warn_of_coarse_slides(slides, work.settings.mpp, work.recipe, checker)
        if len(outcomes) < len(items):
            yield from _work_through(work, items, workers, child, outcomes)
    except BaseException as error:
        with suppress(StorageError):  # which must not hide the first error
            if isinstance(error, EncoderError):
                left = [item for item in items if item.name not in outcomes]
                outcomes |= {item.name: work.failed(item, str(error)) for item in left}
            outcomes |= _vanished(work, items, outcomes)
            update_summary(work.out, outcomes.values(), work.classes)
        raise
    finally:
        child.close()
        sweep_parts(work.out)
    for name, outcome in _vanished(work, items, outcomes).items():
        outcomes[name] = outcome
        yield Progress("Checking the results", partial=outcome)
    for notice in update_summary(work.out, outcomes.values(), work.classes):
        yield Progress("Checking the results", note=f"Warning: {notice}")
    return [outcomes[item.name] for item in items]


def _vanished(work: Work, items: Sequence[Item], outcomes: dict[str, Outcome]) -> dict[str, Outcome]:
    """Failures, for the slides that were finished but whose outputs are no longer there."""
    finished = [item for item in items if item.name in outcomes and outcomes[item.name].status != "failed"]
    cause = "is gone: it was deleted or moved during the run. Run the same command again."
    return {
        item.name: Outcome(item.name, "failed", error=str(StorageError(cause, work.output_of(item))))
        for item in finished
        if not _is_there(work.output_of(item))
    }


def _is_there(output: Path) -> bool:
    if output.exists():
        return True
    with taking_turns(output.parent):  # another run may be replacing it just now
        return output.exists()


def _run(jobs: Sequence[tuple[Item, Job]], workers: WorkerSettings, device: str, child: Supervisor) -> Steps[None]:
    plan = plan_lanes(lambda outcome: outcome.status == "failed")
    if workers.is_default:
        yield from run_in_lanes(jobs, child, plan)
        return
    child.close()
    yield from run_jobs(jobs, workers, device)
    if workers.workers == 0:
        yield from plan.wind_down()


def _work_through(
    work: Work, items: Sequence[Item], workers: WorkerSettings, child: Supervisor, outcomes: dict[str, Outcome]
) -> Steps[None]:
    """Run the unfinished slides. Progress counts their bytes, which foretell the time better than their number."""
    sizes = {item: 1 + size_on_disk(item.source) for item in items if item.name not in outcomes}
    total = sum(sizes.values())
    done = 0
    in_hand: dict[Item, float] = {}  # how much of each is done, the oldest first
    doing = ""
    told: set[str] = set()
    saved_at = time.monotonic()
    jobs = [(item, partial(work.attempt, item)) for item in sizes]
    with closing(_run(jobs, workers, work.settings.device, child)) as reports:
        for report in reports:
            outcome = None
            if isinstance(report.partial, Done):
                item = report.partial.key
                outcome = report.partial.result
                if isinstance(outcome, Crash):
                    outcome = work.failed(item, str(crash_error(outcome, item.source)))
                outcomes[item.name] = outcome
                done += sizes[item]
                in_hand.pop(item, None)
                doing = ""
                if time.monotonic() - saved_at > _SECONDS_BETWEEN_SUMMARIES:
                    update_summary(work.out, outcomes.values(), work.classes)
                    saved_at = time.monotonic()
            elif isinstance(report.partial, PutOff):
                del in_hand[report.partial.key]
            elif isinstance(report.partial, Underway):
                item = report.partial.key
                share = report.done / report.total if report.stage.startswith(EMBEDDING_STAGE) and report.total else 0
                in_hand[item] = max(in_hand.get(item, 0), share * sizes[item])
                doing = f"{item.name}: {report.stage}" if not doing or item == next(iter(in_hand)) else doing
            else:
                doing = report.stage
            note = "" if report.note in told else report.note
            told.add(report.note)
            detail = f"{len(outcomes)} of {len(items)} done" + (f"; {doing}" if doing else "")
            yield Progress("Slides:", done + sum(in_hand.values()), total, note, outcome, detail)
