"""Baselines from feature files to a stored analysis."""

import pytest

from tests.helpers import HERE, read_json, read_rows, run_cli, write_cohort
from tests.training.shortcuts import no_charts  # noqa: F401


@pytest.mark.parametrize(("method", "columns"), [("dgmil", {"own_score"}), ("clam-mb", {"attention"}), ("kat", set())])
def test_only_attention_is_stored_as_attention(method, columns, tmp_path):
    features, labels = write_cohort(tmp_path)
    quick = ["--set", "epochs=1", "--set", "tile_steps=1", "--set", "batch_size=1", "--set", "width=8"]
    train = ["train", features, "--labels", labels, "--split", "part", "--method", method, *quick]
    assert run_cli(*train, "--out", tmp_path / "model") == 0
    model = tmp_path / "model" / "model.mvh"
    assert run_cli("analyse", *HERE, features / "s01.h5", "--model", model, "--out", tmp_path / "out") == 0
    assert read_json(tmp_path / "out" / "s01" / "result.json")["status"] == "complete"
    assert {"attention", "own_score"} & set(read_rows(tmp_path / "out" / "s01" / "tiles.csv")[0]) == columns
