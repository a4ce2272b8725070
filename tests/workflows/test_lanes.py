import pickle
import shutil
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest

import napari_mvh
from napari_mvh.features.placement import ImportSettings
from napari_mvh.files import cache_folder
from napari_mvh.models.catalogue import find_model
from napari_mvh.progress import finish
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.workers import lanes
from napari_mvh.workers.jobs import THREAD_VARIABLES, Done, WorkerSettings
from napari_mvh.workers.supervisor import Supervisor
from napari_mvh.workflows.batch.analyse_batch import analyse_batch
from tests.workflows.faults import has_ended, wait_for, write_slides
from tests.workflows.lane_jobs import (
    fail,
    further,
    lose_once,
    meeting,
    nothing,
    own_process,
    start_a_pool,
    start_a_reader,
)


@pytest.fixture(autouse=True)
def _every_batch_is_long(monkeypatch):
    monkeypatch.setattr(lanes, "SECONDS_WORTH_MORE_LANES", 0)


def started(jobs, *warm_ups):
    plan = lanes.LanePlan(partial(further, *warm_ups), nothing, lambda result: result == "failed")
    return lanes.run_in_lanes([("first", own_process), *jobs], Supervisor(), plan)


def results_of(steps):
    reports = []
    finish(steps, reports.append)
    return [(report.partial.key, report.partial.result) for report in reports if isinstance(report.partial, Done)]


def test_jobs_run_side_by_side_in_the_lanes_that_could_warm_up(tmp_path):
    results = dict(results_of(started(meeting(tmp_path, 6, of=3), nothing, fail, nothing)))
    assert sorted(results) == [*"012345", "first"]
    assert len(set(results.values())) == 3
    assert not any(map(psutil.pid_exists, results.values()))


def test_what_fails_beside_others_is_tried_again_alone(tmp_path):
    jobs = [(how, partial(lose_once, tmp_path, how)) for how in ("raises", "fails", "works")]
    names, processes = zip(*results_of(started(jobs, nothing, nothing)), strict=True)
    assert (names[:2], sorted(names[2:])) == (("first", "works"), ["fails", "raises"])
    assert processes[2] == processes[3] != "failed"


def test_an_error_that_every_lane_meets_ends_the_batch():
    with pytest.raises(napari_mvh.MvhError, match="no room"):
        finish(started([(number, fail) for number in range(4)], nothing))


def test_stopping_ends_every_lane(tmp_path):
    steps = started(meeting(tmp_path, 3, of=99), nothing, nothing)
    while len(processes := [file.read_text() for file in tmp_path.iterdir()]) < 3 or not all(processes):
        next(steps)
    children = [psutil.Process(int(process)) for process in processes]
    steps.close()
    assert all(map(has_ended, children))


def test_a_lane_whose_batch_was_killed_takes_its_readers_with_it():
    with closing(Supervisor()) as lane:
        reader = psutil.Process(finish(lane.run(pickle.dumps(start_a_reader))))
        lane._child.stdin.close()
        wait_for(lambda: has_ended(reader), seconds=30)


@pytest.mark.skipif(sys.platform != "linux", reason="Semaphores are files only on Linux.")
def test_readers_that_are_ended_leave_no_semaphore_and_no_warning(capfd):
    with closing(Supervisor()) as lane:
        child = finish(lane.run(pickle.dumps(start_a_pool)))
        semaphores = list(Path("/dev/shm").glob(f"sem.loky-{child}-*"))
        helpers = psutil.Process(child).children()
    assert semaphores
    wait_for(lambda: all(map(has_ended, helpers)), seconds=30)
    assert (any(map(Path.exists, semaphores)), capfd.readouterr().err) == (False, "")


def test_slides_get_the_same_results_in_lanes_and_one_that_hangs_holds_up_no_other(tmp_path, hooks, monkeypatch):
    for variable in THREAD_VARIABLES:  # a cluster in an earlier test leaves them at 1
        monkeypatch.setenv(variable, "4")
    monkeypatch.setenv("MKL_DYNAMIC", "FALSE")  # or torch takes no more threads than there are cores
    monkeypatch.setenv("NAPARI_MVH_CACHE", str(tmp_path / "cache"))
    slides = write_slides(tmp_path / "slides", ["a.tif", "stall.tif", "y.tif", "z.tif"], size=(1536, 1024))
    settings = (AnalysisSettings(), ImportSettings(), WorkerSettings())
    steps, outcomes = analyse_batch([slides], tmp_path / "out", find_model("phantom"), *settings), {}
    deadline = time.monotonic() + 90
    while "z" not in outcomes and time.monotonic() < deadline:
        if (outcome := next(steps).partial) is not None:
            outcomes[outcome.name] = outcome
    steps.close()
    assert list(outcomes) == ["a", "y", "z"]
    shutil.rmtree(cache_folder() / "features")
    assert outcomes["z"].probabilities == pytest.approx(napari_mvh.analyse(slides / "z.tif", "phantom").probabilities)
