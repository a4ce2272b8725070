"""The worked example in examples/my_lab, as an installed package."""

import shutil
import tomllib
from pathlib import Path

import pytest

import napari_mvh
from napari_mvh.encoders.catalogue.lookup import known_encoders
from napari_mvh.features.feature_files import read_bag
from napari_mvh.results.store.snapshot import load_snapshot
from tests.helpers import HERE, QUICK, read_rows, run_cli, write_cohort
from tests.training.shortcuts import no_charts  # noqa: F401

EXAMPLE = Path(__file__).parents[1] / "examples/my_lab"


@pytest.fixture
def metadata(tmp_path, monkeypatch):
    """The folder that pip would write for the example."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    folder = shutil.copytree(EXAMPLE, tmp_path / "site") / "my_lab-1.0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: my-lab\nVersion: 1.0\n")
    with (folder / "entry_points.txt").open("w") as file:
        for group, points in project["entry-points"].items():
            file.write(f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items()))
    monkeypatch.syspath_prepend(folder.parent)
    known_encoders.cache_clear()
    yield folder
    known_encoders.cache_clear()


def test_an_added_method_is_listed_trains_and_analyses_in_a_worker(metadata, tmp_path, capsys):
    assert run_cli("list", "methods") == 0
    assert "top_tiles=4 " in capsys.readouterr().out.partition("top-mean\t")[2]
    features, table = write_cohort(tmp_path)
    metrics = napari_mvh.train(
        features, table, tmp_path / "model", "top-mean", split="part", top_tiles=3, tile_vote=0.5, **QUICK
    )
    assert (metrics["method"], metrics["auc"] > 0.9) == ("top-mean", True)
    command = ("analyse", features / "s01.h5", "--model", tmp_path / "model", "--out")
    assert run_cli(*command, tmp_path / "out") == 0
    assert read_rows(tmp_path / "out/summary.csv")[0]["status"] == "complete"

    shutil.rmtree(metadata)
    assert load_snapshot(tmp_path / "out/s01/analysis.npz").card.method.top_tiles == 3
    assert run_cli(*command, tmp_path / "other", *HERE) == 1
    assert "Install the package that adds its method" in capsys.readouterr().err


def test_an_added_encoder_embeds_with_its_own_recipe(metadata, encoders_at_hand, corner_slide, tmp_path):
    napari_mvh.embed(corner_slide[0], tmp_path, encoder="my-small-tiles", runtime="torch", workers=0)
    bag = read_bag(next(tmp_path.glob("*.h5")))
    assert (bag.width, bag.layout.tile_size) == (128, (64, 64))


def test_a_broken_addition_is_named_and_harms_nothing_else(metadata, tmp_path, capsys, caplog):
    groups = "[napari_mvh.methods]\nbad = gone:Thing\nmean = gone:Thing\n[napari_mvh.encoders]\nworse = os:sep\n"
    (metadata / "entry_points.txt").write_text(groups)
    assert (run_cli("list", "methods"), run_cli("list", "encoders")) == (0, 0)
    printed = capsys.readouterr()
    assert ("mean\tThe mean" in printed.out, "'bad' cannot be loaded from gone:Thing" in printed.err) == (True, True)
    assert "'worse' cannot be loaded" in caplog.text
