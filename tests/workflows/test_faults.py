"""Batches under crashes, kills, full disks and each other, all in real processes."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

import napari_mvh
from napari_mvh.progress import finish
from napari_mvh.workers import supervisor
from napari_mvh.workers.choosing import pool_for
from napari_mvh.workers.jobs import WorkerSettings
from tests.helpers import HERE, read_json, read_rows, run_cli
from tests.workflows.faults import COMMAND, contents, has_ended, wait_for, write_slides


def start(slides, out, *flags, **options):
    command = [*COMMAND, "analyse", slides, "--out", out, "--model", "phantom", *flags]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, start_new_session=True, **streams, **options)


def forget_features():
    shutil.rmtree(features := Path(os.environ["NAPARI_MVH_CACHE"]) / "features")
    return features


@pytest.mark.cold_start
def test_a_decoder_that_crashes_costs_only_its_slide(tmp_path, hooks):
    slides = write_slides(tmp_path / "slides", ["a.svs", "crash.svs", "y.svs", "z.svs"])
    assert run_cli("analyse", slides, "--model", "phantom", "--out", tmp_path / "out") == 1
    rows = read_rows(tmp_path / "out/summary.csv")
    assert [row["status"] for row in rows] == ["complete", "failed", "complete", "complete"]
    cause = "fault 0xC0000005" if sys.platform == "win32" else "segmentation fault"
    assert f"crash.svs: ended the process that read it ({cause}" in rows[1]["error"]
    assert read_json(tmp_path / "out/crash/result.json")["status"] == "failed"
    assert len({tuple(batch[2:]) for batch in hooks.batches() if batch[0] in "yz"}) == 1  # one process, one encoder


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Only POSIX can send Ctrl-C to one group of processes.")
def test_ctrl_c_ends_the_child_and_the_next_run_resumes_inside_the_slide(tmp_path, hooks):
    slides, out = write_slides(tmp_path / "slides", ["stall.svs"], (2560, 1920)), tmp_path / "out"
    with start(slides, out, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as batch:
        child = hooks.stalled_process()
        os.killpg(batch.pid, signal.SIGINT)
        assert "Traceback" not in batch.stderr.read()
    assert (batch.returncode, has_ended(child), sorted(contents(out))) == (130, True, [".summary.csv", "summary.csv"])
    *stored, _in_flight = hooks.batches()
    napari_mvh.analyse_many(slides, out, "phantom")
    later = sum(int(batch[1]) for batch in hooks.batches()[len(stored) + 1 :])
    assert later == read_json(out / "stall/result.json")["tiles"]["total"] - sum(int(batch[1]) for batch in stored)


def test_a_job_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(supervisor, "_SILENT_SECONDS", 0.5)
    reports = []
    finish(pool_for(WorkerSettings(), "cpu").run([("slow", partial(time.sleep, 600))]), reports.append)
    assert "no progress" in reports[-1].result.cause


KILLS = int(os.environ.get("NAPARI_MVH_KILLS", 10))


@pytest.mark.slow
def test_kills_at_random_moments_change_nothing(tmp_path):
    slides, out = write_slides(tmp_path / "slides", [f"{n:02}.svs" for n in range(2 * KILLS)]), tmp_path / "out"
    (slides / "05.svs").write_bytes(b"broken")
    assert run_cli("analyse", *HERE, slides, "--model", "phantom", "--out", tmp_path / "calm") == 1
    times = sorted(file.stat().st_mtime for file in tmp_path.glob("calm/*/result.json"))
    seconds_a_slide, features, rng = (times[-1] - times[1]) / len(times), forget_features(), random.Random(0)

    def activity():
        with suppress(OSError):
            return {(file, file.stat().st_size) for file in [*features.glob("*"), *out.glob("[!s]*/*")]}

    interrupted_writes = 0
    for turn in range(KILLS):
        before, parts = activity(), set(out.glob("*/.*.part"))
        with start(slides, out) as batch:
            # Writing results is brief, so every other kill is aimed at it.
            if turn % 2:
                wait_for(lambda parts=parts: set(out.glob("*/.*.part")) - parts)
            else:
                wait_for(lambda before=before: (now := activity()) and now - before)
            children = psutil.Process(batch.pid).children()
            time.sleep(rng.uniform(0, seconds_a_slide / 8 if turn % 2 else seconds_a_slide))
            assert batch.poll() is None
            for process in [batch, *children * (rng.random() < 0.5)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        wait_for(lambda children=children: all(map(has_ended, children)), 30)
        interrupted_writes += any(out.glob("*/.*.part"))
    assert interrupted_writes
    assert run_cli("analyse", *HERE, slides, "--model", "phantom", "--out", out) == 1
    assert contents(out) == contents(tmp_path / "calm")


@pytest.mark.slow
def test_two_runs_share_an_output_folder_and_a_cache(tmp_path):
    slides, out = write_slides(tmp_path / "slides", [f"{n}.svs" for n in range(10)]), tmp_path / "out"
    run_cli("analyse", *HERE, slides, "--model", "phantom", "--out", tmp_path / "calm")
    forget_features()
    for name, numbers in (("first.txt", range(9)), ("second.txt", [*range(8), 9])):
        (slides / name).write_text("".join(f"{n}.svs\n" for n in numbers))
    with start(slides / "first.txt", out, *HERE) as first, start(slides / "second.txt", out, *HERE) as second:
        messages = first.stderr.read() + second.stderr.read()
    assert (first.returncode, second.returncode) == (0, 0), messages
    assert contents(out) == contents(tmp_path / "calm")


@pytest.mark.skipif(sys.platform == "win32", reason="Only POSIX has a limit on the size of a process's files.")
@pytest.mark.parametrize("command", ["analyse", "embed"])
def test_a_full_disk_stops_the_batch_and_loses_nothing(command, tmp_path):
    import resource

    slides, out = write_slides(tmp_path / "slides", ["a.svs", "b.svs"]), tmp_path / "out"
    arguments = [command, *HERE, slides, "--model", "phantom", "--out", out]
    assert run_cli(*arguments) == 0
    before = contents(out)
    forget_features()
    # The kernel then refuses to let any file grow past 20 kB, in the cache too.
    done = subprocess.run(
        [*COMMAND, *arguments, "--min-std", "0.02"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"Error: {out / 'a'}")
    assert "Free some space" in done.stderr
    assert contents(out) == before


def test_a_cache_that_cannot_be_written_gives_a_warning_and_the_same_answer(tmp_path, monkeypatch):
    slides = write_slides(tmp_path / "slides", ["a.svs"])
    (usual,) = napari_mvh.analyse_many(slides, tmp_path / "usual", "phantom", workers=0)
    monkeypatch.setenv("NAPARI_MVH_CACHE", str(slides / "a.svs"))  # permissions would not stop root
    (without,) = napari_mvh.analyse_many(slides, tmp_path / "without", "phantom")
    assert without.probabilities == pytest.approx(usual.probabilities, abs=1e-4)
    assert "could not be cached" in without.warnings[0]
