from pathlib import Path

import pytest

from tests.cli.test_manual import ROOT, blocks


@pytest.mark.slow
def test_the_tutorial_runs_from_features_to_a_survival_figure(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(ROOT / "docs/survival-tutorial.md", "python"):
        exec(block, names)
    assert names["metrics"]["intervals"]["c_index"][0] > 0.55
    assert "Log-rank" in Path("glioma/figures/kaplan-meier.svg").read_text(encoding="utf-8")
