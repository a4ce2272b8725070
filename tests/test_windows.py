"""What Windows does differently: files that are held open, its rules for names and paths, and the user's folders."""

import errno
import os
import shutil
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import platformdirs
import psutil
import pytest
import shapely

from napari_mvh import files, in_use, open_slide
from napari_mvh.errors import FileInUseError, SlideError
from napari_mvh.progress import Progress, finish
from napari_mvh.results.remarks import Remarks
from napari_mvh.results.review import Review
from napari_mvh.results.store.review_file import SlideGeometry
from napari_mvh.results.store.review_store import ReviewStore
from napari_mvh.results.store.tables import rewrite_table
from napari_mvh.slides.files.keys import slide_key_of
from napari_mvh.slides.readers.source import Box
from napari_mvh.workers.supervisor import Supervisor
from tests.helpers import HERE, read_review, read_rows, run_cli, write_review
from tests.slides import vendor_files
from tests.workflows.faults import contents, write_slides

TCGA = "TCGA-A2-A0CM-01Z-00-DX1.AC4901DE-4B6D-4185-BB9F-156033839828"


@pytest.fixture
def held_open(monkeypatch):
    """Holds a file open as Excel does, or so that it cannot be read either. Outside Windows the rule is imitated."""
    monkeypatch.setattr(in_use, "_PAUSES_SECONDS", (0.05,) * 4)

    @contextmanager
    def really(path, *, is_readable=True):
        import _winapi

        handle = _winapi.CreateFile(str(path), _winapi.GENERIC_READ, is_readable, 0, _winapi.OPEN_EXISTING, 0, 0)
        yield
        _winapi.CloseHandle(handle)

    @contextmanager
    def imitated(path, *, is_readable=True):
        def refusing(function):
            def call(*paths, **options):
                if is_held and any(each in (path, path.parent) for each in paths):
                    raise PermissionError(errno.EACCES, "Access is denied")
                return function(*paths, **options)

            return call

        is_held = True
        for name in ("replace", "rename", "unlink", *["open"] * (not is_readable)):
            monkeypatch.setattr(Path, name, refusing(getattr(Path, name)))
        yield
        is_held = False

    return really if sys.platform == "win32" else imitated


def analyse(slides, out, *flags):
    return run_cli("analyse", *HERE, slides, "--model", "phantom", "--out", out, *flags)


def test_a_file_that_is_held_for_a_moment_is_waited_for(tmp_path, held_open, monkeypatch):
    monkeypatch.setattr(in_use, "_PAUSES_SECONDS", (0.05,) * 400)
    files.write_text(path := tmp_path / "a.txt", "old")
    scanner = held_open(path)
    scanner.__enter__()
    threading.Timer(0.2, scanner.__exit__, [None] * 3).start()
    files.write_text(path, "new")
    assert contents(tmp_path) == {"a.txt": b"new"}


def test_an_open_file_of_a_result_is_named_and_the_result_stays_whole(tmp_path, held_open):
    slides, out = write_slides(tmp_path / "slides", ["a.svs"]), tmp_path / "out"
    assert analyse(slides, out) == 0
    before = contents(out / "a")
    with held_open(out / "a/tiles.csv"):
        assert analyse(slides, out, "--min-std", "0.02") == 1
    assert contents(out / "a").items() >= before.items()
    assert "tiles.csv: is open in another program" in read_rows(out / "summary.csv")[0]["error"]
    assert analyse(slides, out, "--min-std", "0.02") == 0
    assert contents(out / "a").keys() == before.keys()


def test_a_result_with_an_open_file_is_not_left_behind_by_its_renamed_slide(tmp_path, held_open, capsys):
    slides, out = write_slides(tmp_path / "slides", ["a.svs"]), tmp_path / "out"
    assert analyse(slides, out) == 0
    (slides / "a.svs").rename(slides / "b.svs")
    with held_open(out / "a/tiles.csv"):
        assert analyse(slides, out) == 1
    assert "tiles.csv" in capsys.readouterr().err
    assert analyse(slides, out) == 0
    assert [row["slide"] for row in read_rows(out / "summary.csv")] == ["b"]


def test_an_open_table_is_named_and_catches_up_once_it_is_closed(tmp_path, held_open):
    rewrite_table(path := tmp_path / "cases.csv", ["stage"], [["pN0"]])
    with held_open(path):
        for stage in ("pN1mi", "pN1"):
            (notice,) = rewrite_table(path, ["stage"], [[stage]])
            assert notice.startswith(f"{path} cannot be written. Close it")
    assert rewrite_table(path, ["stage"], [["pN2"]]) == []
    assert sorted(contents(tmp_path)) == [".cases.csv", "cases.csv"]
    assert read_rows(path) == [{"stage": "pN2"}]


@pytest.mark.parametrize("is_readable", [True, False])
def test_a_review_joins_its_open_file_later_and_a_colleagues_work_stays(tmp_path, held_open, is_readable):
    key = slide_key_of(write_slides(tmp_path, ["a.svs"]) / "a.svs")
    theirs = write_review(tmp_path / "a", Review(mpp=0.3), key)
    store = ReviewStore(key, theirs.parent)
    with held_open(theirs, is_readable=is_readable):
        review = store.read()
        assert list(map(type, store.problems)) == [FileInUseError] * (not is_readable)
        notice = store.save(replace(review, remarks=Remarks(comment="mine")), SlideGeometry())
    assert notice.startswith(f"{theirs}: is open in another program")
    ReviewStore(key, theirs.parent).read()
    joined = read_review(theirs, key)
    assert (joined.mpp, joined.remarks.comment) == (0.3, "mine")
    assert list(theirs.parent.glob("review*")) == [theirs]


@pytest.mark.parametrize("folder", ["Müller", "Łódź 病理"])
def test_zeiss_and_olympus_files_open_under_any_letters(tmp_path, folder):
    pixels = np.full((512, 512, 3), (230, 190, 220), np.uint8)
    (tmp_path / folder).mkdir()
    czi = vendor_files.write_czi(tmp_path / folder / f"{folder}.czi", [((0, 0), [pixels])], 0.5)
    vsi = vendor_files.write_vsi(tmp_path / folder / f"{folder}.vsi", {10001: pixels})
    assert shapely.Point(0, 0).wkt  # On Windows, this gives the thread a locale of its own.
    for path in (czi, vsi):
        with open_slide(path) as slide:
            assert np.allclose(slide.read(Box(0, 0, 512, 512), 512, 512), pixels, atol=3)


def test_a_zeiss_file_that_goes_out_of_reach_is_not_read_as_glass(tmp_path):
    pixels = np.full((512, 512, 3), (230, 190, 220), np.uint8)
    with open_slide(path := vendor_files.write_czi(tmp_path / "a.czi", [((0, 0), [pixels])], 0.5)) as slide:
        path.unlink()
        with pytest.raises(SlideError, match="Is its drive still there"):
            slide.read(Box(0, 0, 512, 512), 512, 512)


def test_outputs_get_names_that_windows_keeps(tmp_path):
    slides, out = write_slides(tmp_path / "slides", ["S1 .svs", "S2..svs", "S3 .svs", "S3.svs"]), tmp_path / "out"
    for _ in range(2):
        assert analyse(slides, out) == 0
        names = [row["slide"] for row in read_rows(out / "summary.csv")]
        assert names == sorted(file.parent.name for file in out.glob("*/result.json"))
        assert names == ["S1", "S2", "S3 .svs", "S3.svs"]
    texts = ["aux", "COM1", "Console", "x" * 59 + " y"]
    assert [files.file_name(text, "") for text in texts] == ["aux_", "COM1_", "Console", "x" * 59]


@pytest.mark.skipif(sys.platform != "win32", reason="Only Windows limits a path to 260 characters.")
@pytest.mark.parametrize("command", ["analyse", "embed"])
@pytest.mark.parametrize("length", [94, 200])
def test_long_paths_are_given_to_windows_in_the_form_that_has_no_limit(tmp_path, monkeypatch, command, length):
    """Wine has no such limit, and neither has a Windows on which it was lifted. So it is applied here."""
    slides, out = (tmp_path / name.ljust(length - len(str(tmp_path)) - 1, "x") for name in ("slides", "out"))
    write_slides(Path(rf"\\?\{slides}"), [f"{TCGA[-36:]}/{TCGA}.svs"])
    too_long = []

    def watched(function):
        def call(*arguments, **options):
            paths = [str(each) for each in arguments if isinstance(each, str | Path)]
            too_long.extend(path for path in paths if len(path) > 259 and not path.startswith("\\\\?\\"))
            return function(*arguments, **options)

        return call

    for name in ("stat", "open", "mkdir", "replace", "rename", "unlink", "scandir", "listdir"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    monkeypatch.setattr(Path, "open", watched(Path.open))
    for _ in range(2):
        assert run_cli(command, *HERE, slides, "--model", "phantom", "--out", out) == 0
    assert too_long == []
    assert [row["status"] for row in read_rows(out / "summary.csv")] == ["complete"]


def priority_and_a_letter_of_no_code_page():
    print("✅", flush=True)  # noqa: T201
    yield Progress("Looking")
    return psutil.Process().nice()


@pytest.mark.cold_start
def test_the_windows_worker_has_a_low_priority_and_may_print_any_letter(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    with closing(Supervisor(for_window=True)) as worker:
        priority = finish(worker.run(priority_and_a_letter_of_no_code_page))
    assert priority == psutil.BELOW_NORMAL_PRIORITY_CLASS if sys.platform == "win32" else priority >= 10


def test_what_earlier_releases_kept_in_appdata_arrives_among_the_documents(tmp_path, monkeypatch):
    stored = Path(__file__).parent / "stored/0.2/signed/home"
    home = tmp_path / "Dokumente/napari-mvh data"
    monkeypatch.setattr(platformdirs, "user_documents_path", lambda: home.parent)

    def start_on(computer):
        monkeypatch.setattr(platformdirs, "user_data_path", lambda _: tmp_path / computer)
        return files._home_on_windows.__wrapped__()

    shutil.copytree(stored, tmp_path / "first")
    files.write_text(tmp_path / "first/Cache/features/a.sqlite", "can be made again")
    home.parent.write_text("The documents' drive is not there.")
    assert start_on("first") == tmp_path / "first"
    home.parent.unlink()
    assert start_on("first") == home
    assert contents(home) == contents(stored) != {}

    # Nothing that was changed or removed since comes back, and another computer's older file is kept beside ours.
    files.write_text(tmp_path / "second/models/a.mvh", "older")
    os.utime(tmp_path / "second/models/a.mvh", (1e9, 1e9))
    shutil.rmtree(home / "cases")
    files.write_text(home / "models/a.mvh", "newer")
    assert start_on("first") == start_on("second") == home
    assert not (home / "cases").exists()
    assert [file.read_text() for file in sorted(home.glob("models/a*"))] == ["older", "newer"]
