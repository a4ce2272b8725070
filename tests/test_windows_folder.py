"""The steps of the Windows folder's build that need no download. The release workflow tries the whole folder."""

import csv
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import napari_mvh
from napari_mvh.encoders.adapters.adapter_file import source_of
from napari_mvh.encoders.weights import obtaining
from napari_mvh.errors import MvhError
from napari_mvh.models.card import read_card
from napari_mvh.models.catalogue import known_models
from napari_mvh.progress import finish
from scripts.windows_folder import build, licences

pytestmark = pytest.mark.skipif(
    not Path("/usr/share/common-licenses").is_dir() or sys.platform != "linux",
    reason="The folder is built on Debian or Ubuntu.",
)


def install(site, name, *fields, text="Its own licence."):
    (record := site / f"{name}-1.0.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("\n".join(["Metadata-Version: 2.4", f"Name: {name}", "Version: 1.0", *fields]))
    (record / "RECORD").write_text(f"{record.name}/LICENSE,,\n" if text else "")
    (record / "LICENSE").write_text(text)


@pytest.mark.parametrize(
    "field",
    [
        "License-Expression: GPL-3.0-only",
        "License: GPL v3",
        "License-Expression: MIT AND GPL-2.0-or-later",
        "License-Expression: AGPL-3.0-only",
        "License: CC BY-NC 4.0",
        "Summary: It states no licence.",
    ],
)
def test_a_wheel_that_we_may_not_hand_out_stops_the_build(tmp_path, field):
    install(tmp_path, "binding", field)
    with pytest.raises(MvhError, match=r"binding.*may not hand it out"):
        licences.of_wheels(tmp_path)


def test_every_wheel_has_its_licence_in_full(tmp_path):
    site, out = tmp_path / "site", tmp_path / "licences"
    install(site, "plain", "Classifier: License :: OSI Approved :: MIT License")
    install(site, "qt", "License: LGPL-3.0-only OR GPL-2.0-only OR GPL-3.0-only", text="Commercial terms.")
    install(site, "terse", "License: Apache-2.0", text="")
    licences.write_licences(out, licences.of_wheels(site))
    rows = csv.DictReader((out / "INDEX.csv").read_text().splitlines())
    texts = {row["component"]: (out / f"{row['component']}.txt").read_text() for row in rows}
    assert "Its own licence." in texts["plain"]
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in texts["qt"]
    assert "TERMS AND CONDITIONS FOR USE, REPRODUCTION, AND DISTRIBUTION" in texts["terse"]
    install(site, "bare", "License: MIT", text="")
    with pytest.raises(MvhError, match=r"bare.*no text"):
        licences.write_licences(out, licences.of_wheels(site))


def test_the_zip_holds_only_paths_that_windows_can_extract(tmp_path):
    (folder := tmp_path / "napari-mvh").mkdir()
    long_name = "m" * build.LONGEST_PATH
    for name in ("short.py", f"{long_name}.pyc"):
        (folder / name).touch()
    build.fit_paths_to_windows(folder)
    with zipfile.ZipFile(build.make_zip(folder, tmp_path / "folder.zip")) as archive:
        assert archive.namelist() == ["napari-mvh/short.py"]
    for name, cause in {f"{long_name}.py": "characters", "Short.py": "letter case"}.items():
        (folder / name).touch()
        with pytest.raises(MvhError, match=cause):
            build.fit_paths_to_windows(folder)
        (folder / name).unlink()


@pytest.mark.slow
def test_the_shipped_models_download_nothing_in_the_folder(tmp_path, monkeypatch, request):
    bundled = shutil.copytree(Path(napari_mvh.__file__).with_name("bundled"), tmp_path / "napari_mvh/bundled")
    build.add_encoders(tmp_path)
    hub = request.getfixturevalue("hub")  # From here on, the cache and the hub are empty.
    assert obtaining.pending_download("facebook/dinov2-small") is not None
    monkeypatch.setattr(obtaining, "SHIPPED_ENCODERS", bundled / "encoders")
    for spec in filter(None, (read_card(model).feature_spec for model in known_models().values())):
        assert obtaining.pending_download(source_of(spec)) is None
        assert finish(obtaining.obtain(source_of(spec))).is_dir()
    assert not hub.requested
