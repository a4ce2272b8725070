"""The entry in the menu of applications, read back as each system reads it."""

import configparser
import plistlib
import subprocess
import sys
from pathlib import Path

import platformdirs
import pytest

from tests.helpers import run_cli

ARGUMENTS = ["-P", "-m", "napari_mvh.cli.desktop"]


@pytest.fixture
def menu(tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_applications_path", lambda: tmp_path / "Müller's menu")
    return tmp_path / "Müller's menu"


def test_the_entry_is_added_once_and_removed_alone(menu, capsys):
    assert (run_cli("menu"), run_cli("menu")) == (0, 0)
    assert [entry.stem for entry in menu.iterdir()] == ["napari-mvh"]
    (menu / "other.desktop").touch()
    assert (run_cli("menu", "--remove"), run_cli("menu", "--remove")) == (0, 0)
    assert [entry.name for entry in menu.iterdir()] == ["other.desktop"]
    assert "not in the menu" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.skipif(sys.platform != "linux", reason="It is Linux's menu.")
def test_the_desktop_file_quotes_its_python(menu, monkeypatch):
    monkeypatch.setattr(sys, "executable", '/home/Jörg M/100% "$x"/python')
    assert run_cli("menu") == 0
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(menu / "napari-mvh.desktop", encoding="utf-8")
    entry = parser["Desktop Entry"]
    assert entry["Exec"] == r'"/home/Jörg M/100%% \\"\\$x\\"/python" -P -m napari_mvh.cli.desktop %f'
    assert Path(entry["Icon"]).is_file()


@pytest.mark.skipif(sys.platform == "win32", reason="The bundle's program is a shell script.")
def test_the_mac_bundle_starts_its_python(menu, tmp_path, monkeypatch):
    python = tmp_path / "Jörg's python"
    python.write_text('#!/bin/sh\necho "$@"\n')
    python.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(python))
        patch.setattr(sys, "platform", "darwin")
        assert run_cli("menu") == 0
    contents = menu / "napari-mvh.app/Contents"
    facts = plistlib.loads((contents / "Info.plist").read_bytes())
    assert (contents / "Resources" / facts["CFBundleIconFile"]).is_file()
    assert subprocess.check_output([contents / "MacOS" / facts["CFBundleExecutable"]], text=True).split() == ARGUMENTS


@pytest.mark.skipif(sys.platform != "win32", reason="It is Windows's menu.")
def test_the_shortcut_starts_python_without_a_console(menu):
    import pythoncom
    from win32com.shell import shell

    assert run_cli("menu") == 0
    link = pythoncom.CoCreateInstance(shell.CLSID_ShellLink, None, pythoncom.CLSCTX_INPROC_SERVER, shell.IID_IShellLink)
    link.QueryInterface(pythoncom.IID_IPersistFile).Load(str(menu / "napari-mvh.lnk"))
    target = Path(link.GetPath(0)[0])
    assert (target.name, target.is_file(), link.GetArguments().split()) == ("pythonw.exe", True, ARGUMENTS)
