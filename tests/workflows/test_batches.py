import shutil

import pytest

import napari_mvh
from napari_mvh.errors import CohortError, EncoderError
from napari_mvh.progress import finish
from napari_mvh.results.store.result_files import StoredResult
from napari_mvh.workflows.inputs.gathering import gather
from napari_mvh.workflows.worklist.entry import read_entry
from napari_mvh.workflows.worklist.listing import list_folder
from tests.helpers import HERE, read_json, read_rows, run_cli
from tests.workflows.faults import contents, write_slides

RECIPE = {"encoder": "timm/resnet18.a1_in1k", "layer": 3, "tile_px": 64, "tile_mpp": 0.5}


def analyse(inputs, out, **settings):
    return napari_mvh.analyse_many(inputs, out, "phantom", workers=0, **settings)


def embed(inputs, out, **settings):
    return napari_mvh.embed(inputs, out, workers=0, **RECIPE, **settings)


def rewritten(run, out):
    """The slides whose outputs `run` replaces."""

    def versions():
        files = [*out.glob("*/result.json"), *out.glob("*.h5")]
        return {file.relative_to(out).parts[0].removesuffix(".h5"): file.stat().st_mtime_ns for file in files}

    before = versions()
    run()
    return {name for name, version in versions().items() if before.get(name) != version}


@pytest.mark.parametrize(("batch", "part"), [(analyse, "a.1/tiles.csv"), (embed, "a.1.h5")])
def test_only_what_is_new_changed_damaged_or_outdated_is_redone(batch, part, tmp_path):
    slides, out = write_slides(tmp_path / "slides", ["a.1.svs", "a.2.svs"]), tmp_path / "out"
    first = batch(slides, out)
    assert rewritten(lambda: batch(slides, out), out) == set()
    assert [(o.name, o.status, o.probabilities) for o in batch(slides, out)] == [
        (o.name, "complete", o.probabilities) for o in first
    ]
    write_slides(slides, ["a.2.svs", "b.svs"])
    assert rewritten(lambda: batch(slides, out), out) == {"a.2", "b"}
    (out / part).write_bytes((out / part).read_bytes()[:-100])
    assert rewritten(lambda: batch(slides, out, device="cpu"), out) == {"a.1"}
    assert rewritten(lambda: batch(slides, out, min_tissue_share=0.9), out) == {"a.1", "a.2", "b"}


@pytest.mark.parametrize("batch", [analyse, embed])
def test_a_later_run_keeps_an_earlier_ones_slides_apart_and_in_the_summary(batch, tmp_path):
    slides, out = write_slides(tmp_path / "slides", ["x/a.svs", "y/a.svs", "x/a.tif"]), tmp_path / "out"
    batch(slides / "x/a.svs", out)
    assert [outcome.name for outcome in batch(slides / "y/a.svs", out)] == ["a.svs"]
    assert [outcome.name for outcome in batch(slides / "x", out)] == ["a", "a.tif"]
    moved = shutil.move(slides / "x", tmp_path / "moved")
    assert rewritten(lambda: batch(moved, out), out) == set()
    assert [row["slide"] for row in read_rows(out / "summary.csv")] == ["a", "a.svs", "a.tif"]


def test_a_review_outlives_new_settings_and_a_slide_gone_bad(tmp_path):
    slides, out = write_slides(tmp_path / "slides", ["a.svs"]), tmp_path / "out"
    analyse(slides, out)
    (out / "a/review.geojson").write_text(review := '{"type": "FeatureCollection", "features": []}')
    analyse(slides, out, threshold=0.9)
    (slides / "a.svs").write_bytes(b"II*\0 cut short")
    before = contents(out / "a")
    (outcome,) = analyse(slides, out)
    assert (outcome.status, read_json(out / "a/failure.json")["error"]) == ("failed", outcome.error)
    assert before.items() < contents(out / "a").items()
    assert "may be outdated" in str(read_entry(finish(list_folder(out)).entries[0]).warnings)
    assert StoredResult.read(out / "a").status == "failed"
    write_slides(slides, ["a.svs"])
    assert (analyse(slides, out)[0].status, (out / "a/failure.json").exists()) == ("complete", False)
    assert (out / "a/review.geojson").read_text() == review


def test_an_encoder_that_is_not_there_fails_every_slide_and_spares_earlier_results(tmp_path):
    slides, out = write_slides(tmp_path / "slides", ["a.svs"]), tmp_path / "out"
    analyse(slides, out)
    before = contents(out / "a")
    write_slides(slides, ["a.svs", "b.svs"], (576, 384))
    with pytest.raises(EncoderError):
        analyse(slides, out, encoder_folder=tmp_path)
    earlier, new = read_rows(out / "summary.csv")
    assert (earlier["status"], new["status"]) == ("complete", "failed")
    assert earlier["error"].startswith("This is an earlier result. The latest run failed")
    assert before.items() < contents(out / "a").items()


def test_a_list_may_name_slides_folders_and_missing_files(tmp_path, capsys):
    slides = write_slides(tmp_path / "slides", ["one  é.svs", "ward/two.svs", "unlisted.svs"])
    listing = slides / "list.txt"
    listing.write_text(f'# tonight\r\none  é.svs\r\n\r\n"{slides / "ward"}"\r\ngone.svs\r\n', encoding="utf-16")
    assert run_cli("embed", *HERE, listing, "--model", "phantom", "--out", tmp_path / "out") == 1
    rows = read_rows(tmp_path / "out/summary.csv")
    assert {row["slide"]: row["status"] for row in rows} == {"gone": "failed", "one  é": "complete", "two": "complete"}
    assert "gone.svs: cannot be opened" in rows[0]["error"]
    assert "1 of 3 failed" in capsys.readouterr().err


def test_a_table_lists_slides_by_a_column(tmp_path):
    (table := tmp_path / "list.csv").write_text("label;WSI\nx;a/007.svs\ny;b/007.svs\n")
    assert gather([table]) == {"a/007.svs": tmp_path / "a/007.svs", "b/007.svs": tmp_path / "b/007.svs"}
    for text, cause in [
        ("wsi,mpp\na.svs,250\n", "microns per pixel"),
        ("a,b\n1,2\n", "no column 'path'"),
        ("path\n", "no slides"),
    ]:
        table.write_text(text)
        with pytest.raises(CohortError, match=cause):
            gather([table])


def test_the_cache_stays_within_its_limit_by_dropping_what_was_used_longest_ago(tmp_path, monkeypatch, capsys):
    slides, cache = write_slides(tmp_path / "slides", ["a.svs", "b.svs", "c.svs"]), tmp_path / "cache"
    monkeypatch.setenv("NAPARI_MVH_CACHE", str(cache))
    (cache / "features").mkdir(parents=True)
    (cache / "features/mine.h5").write_bytes(b"not ours to delete")

    def cached_after(name):
        napari_mvh.analyse(slides / name, "phantom", runtime="torch")
        return set(cache.glob("features/*.sqlite"))

    a = cached_after("a.svs")
    b = cached_after("b.svs") - a
    monkeypatch.setenv("NAPARI_MVH_CACHE_GB", str(sum(file.stat().st_size for file in a | b) / 1e9))
    cached_after("a.svs")
    left = cached_after("c.svs")
    assert (a < left, b <= left, len(left - a - b)) == (True, False, len(a))
    assert run_cli("cache") == 0
    assert f"total\t{sum(file.stat().st_size for file in left) / 1e6:.1f} MB" in capsys.readouterr().out
    assert run_cli("cache", "--clear") == 0
    assert list(contents(cache / "features")) == ["mine.h5"]
    monkeypatch.setenv("NAPARI_MVH_CACHE_GB", "lots")
    assert run_cli("cache") == 2


def test_what_a_person_wrote_into_the_summary_is_not_lost(tmp_path):
    slides, summary = write_slides(tmp_path, ["a.svs"]), tmp_path / "summary.csv"
    summary.write_text("my;own\n")
    analyse(slides / "a.svs", tmp_path)
    assert [file.read_text() for file in tmp_path.glob("summary-*.csv")] == ["my;own\n"]
    header, row = summary.read_text().splitlines()
    summary.write_text(f"{header},remark\n{row},look again\n")
    analyse(slides / "a.svs", tmp_path, threshold=0.9)
    assert sum("look again" in file.read_text() for file in tmp_path.glob("summary-*.csv")) == 1


def test_features_made_for_a_model_give_its_answer_for_the_slide(corner_slide, tmp_path):
    (outcome,) = napari_mvh.embed(corner_slide[0], tmp_path, model="phantom", workers=0)
    direct, later = (napari_mvh.analyse(each, "phantom") for each in (corner_slide[0], tmp_path / f"{outcome.name}.h5"))
    assert later.probabilities == direct.probabilities
