import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from distributed import Client

import napari_mvh
from napari_mvh.errors import WorkerError
from napari_mvh.workers import cluster
from tests.helpers import read_json, read_rows
from tests.workflows.faults import has_ended, wait_for, write_slides

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def dask_program(folder, *arguments):
    with subprocess.Popen([sys.executable, "-m", "dask", *arguments, *LOOPBACK], cwd=folder) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def scheduler(tmp_path, hooks):
    """The address of a scheduler with two workers, which have another working folder than the test."""
    with ExitStack() as stack:
        file = tmp_path / "scheduler.json"
        stack.enter_context(dask_program(tmp_path, "scheduler", "--port", "0", "--scheduler-file", file))
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = read_json(file)["address"]
        for _ in range(2):
            stack.enter_context(dask_program(tmp_path, "worker", address, "--nthreads", "1", "--no-nanny"))
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address


@pytest.mark.slow
def test_losing_a_worker_mid_slide_gives_the_results_of_a_serial_run(tmp_path, hooks, scheduler, monkeypatch):
    slides = write_slides(tmp_path / "slides", ["a.svs", "b.svs", "t.svs", "u.svs", "v.svs"])
    monkeypatch.chdir(write_slides(slides, ["stall.svs"], (1280, 960)))
    (slides / "c.svs").write_bytes(b"broken")
    with ThreadPoolExecutor(1) as thread:
        batch = thread.submit(napari_mvh.analyse_many, ".", "../cluster", "phantom", scheduler=scheduler)
        child = hooks.stalled_process()
        child.parent().kill()
        shared = batch.result(300)
    assert has_ended(child)
    assert len({tuple(batch[2:]) for batch in hooks.batches()}) == 2  # each worker loaded the encoder once
    monkeypatch.setenv("NAPARI_MVH_CACHE", str(tmp_path / "other cache"))
    serial = napari_mvh.analyse_many(slides, tmp_path / "serial", "phantom", workers=0, runtime="torch")
    assert [(o.name, o.status, o.prediction, o.error) for o in shared] == [
        (o.name, o.status, o.prediction, o.error) for o in serial
    ]
    for ours, theirs in zip(shared, serial, strict=True):
        assert ours.probabilities == pytest.approx(theirs.probabilities, abs=1e-4)
        tiles = [read_rows(tmp_path / run / ours.name / "tiles.csv") for run in ("cluster", "serial")]
        found, expected = ([float(row[key]) for row in rows for key in ("x", "y", "score_tumour")] for rows in tiles)
        assert found == pytest.approx(expected, abs=1e-4)


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(WorkerError, match=f"{address}: cannot be joined"):
            napari_mvh.analyse_many(write_slides(tmp_path, ["a.svs"]), tmp_path / "out", "phantom", scheduler=address)
