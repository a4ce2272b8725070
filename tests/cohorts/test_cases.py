from pathlib import Path

import pytest

from napari_mvh.cohorts.cases import group
from napari_mvh.errors import CohortError, SettingsError


def slides(*names):
    return {name: Path("/lab", f"{name}.svs") for name in names}


def test_folders_of_one_name_stay_apart_and_a_loose_slide_joins_nobody():
    found = group(slides("2025/P1/a", "2026/P1/a", "2026/P2/a", "2026/P2/b", "x", "y"), "folders")
    assert found.cases == {
        "2025/P1": ["2025/P1/a"],
        "2026/P1": ["2026/P1/a"],
        "P2": ["2026/P2/a", "2026/P2/b"],
        "x": ["x"],
        "y": ["y"],
    }
    assert found.warnings[0].endswith("other cases: x, y.")
    assert group(slides("a", "b"), "folders").cases == {"lab": ["a", "b"]}


@pytest.mark.parametrize(
    "pattern", ["{case}_node_*", "{case}_node_?.svs", r"patient_\d+", "(.*)_node", r"(?P<case>pat\w+)_(node)"]
)
def test_patterns(pattern):
    found = group(slides("patient_1_node_0", "sub/Patient_1_node_1", "patient_10_node_0", "control"), pattern)
    assert found.cases == {
        "patient_1": ["patient_1_node_0", "sub/Patient_1_node_1"],
        "patient_10": ["patient_10_node_0"],
        "control": ["control"],
    }
    assert found.warnings[0].endswith("pattern: control.")


@pytest.mark.parametrize(("pattern", "cause"), [("folder", "fits no slide"), ("*_node", "not a valid pattern")])
def test_a_useless_pattern_is_refused(pattern, cause):
    with pytest.raises(SettingsError, match=cause):
        group(slides("a_node"), pattern)


def test_a_table_gives_cases_before_patients_and_nodes_and_what_is_absent(tmp_path):
    lines = ["Patient;Case No.;Slide;Node", "p;H-07;a.svs;1", "p;h7;b;01", "p;H-07;gone;2", "p;H8;c;", "q;H9;far;1"]
    (table := tmp_path / "cases.csv").write_text("\n".join(lines))
    found = group(slides("a", "b", "c", "d"), str(table))
    assert (found.cases, found.absent) == ({"H-07": ["a", "b"], "H8": ["c"], "d": ["d"]}, {"H-07": ["gone"]})
    assert found.nodes.keys() == {"a", "b"}
    assert found.nodes["a"] == found.nodes["b"]
    assert "no slide here: H9" in " ".join(found.warnings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("slide,case\na,1\nb,", "cell B3"),
        ("slide,case\na,1\na,2", "row 2 .* and row 3"),
        ("slide,case\na,\nb,", "names no case"),
        ("slide,grade\na,1", "no column of cases"),
        ("slide,case,node\na,1,1\nb,1,ditto", "cell C3"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, cause):
    (table := tmp_path / "cases.csv").write_text(text)
    with pytest.raises(CohortError, match=cause):
        group(slides("a", "b"), str(table))
