"""The program's entry in the user's own menu of applications, which needs no administrator's rights."""

import plistlib
import re
import shlex
import sys
from importlib.metadata import distribution
from pathlib import Path

import platformdirs

from napari_mvh.errors import StorageError
from napari_mvh.files import copy_file, remove, replacing, write_text
from napari_mvh.installation import folder_launcher
from napari_mvh.results.analysis import RESEARCH_USE

_NAME = "napari-mvh"
_ABOUT = f"Read and analyse whole slides. {RESEARCH_USE}"
_LOGO = "napari_resources/resources/logos/generated/gradient-plain-dark.svg"
_ARGUMENTS = ("-P", "-m", "napari_mvh.cli.desktop")
"""Without -P, a Python file in the folder where the menu starts the program could be taken for a library."""


def menu_entry() -> Path:
    suffix = {"win32": ".lnk", "darwin": ".app"}.get(sys.platform, ".desktop")
    return platformdirs.user_applications_path() / f"{_NAME}{suffix}"


def add_to_menu() -> Path:
    """Write an entry that opens the window with this Python, in place of any earlier one."""
    write = {"win32": _write_shortcut, "darwin": _write_bundle}.get(sys.platform, _write_desktop_file)
    write(entry := menu_entry())
    return entry


def remove_from_menu() -> bool:
    """Remove the entry, and tell whether there was one."""
    was_there = (entry := menu_entry()).exists()
    remove(entry)
    if entry.exists():
        raise StorageError("could not be removed. It is read-only, or in use.", entry)
    return was_there


def _napari_icon(suffix: str) -> Path:
    return Path(str(distribution("napari").locate_file(f"napari/resources/icon{suffix}")))


def _write_desktop_file(entry: Path) -> None:
    # The Desktop Entry Specification escapes a quoted argument once as an argument, and again as a value.
    python = re.sub(r'(["`$\\])', r"\\\1", sys.executable).replace("%", "%%")
    fields = {
        "Type": "Application",
        "Name": _NAME,
        "Comment": _ABOUT,
        "Exec": f'"{python}" {" ".join(_ARGUMENTS)} %f',
        "TryExec": sys.executable,  # This hides the entry once the program is uninstalled.
        "Icon": str(distribution("napari-resources").locate_file(_LOGO)),
        "Categories": "Science;MedicalSoftware;",
    }
    lines = "".join(f"{key}={value}\n" for key, value in fields.items())
    write_text(entry, "[Desktop Entry]\n" + lines.replace("\\", "\\\\"))


def _write_shortcut(entry: Path) -> None:
    import pythoncom
    from win32com.shell import shell

    link = pythoncom.CoCreateInstance(shell.CLSID_ShellLink, None, pythoncom.CLSCTX_INPROC_SERVER, shell.IID_IShellLink)
    launcher = folder_launcher()
    link.SetPath(str(launcher or Path(sys.executable).with_name("pythonw.exe")))
    link.SetArguments("" if launcher else " ".join(_ARGUMENTS))
    link.SetWorkingDirectory(str(Path.home()))
    link.SetDescription(_ABOUT)
    link.SetIconLocation(str(_napari_icon(".ico")), 0)
    with replacing(entry) as temporary:
        try:
            link.QueryInterface(pythoncom.IID_IPersistFile).Save(str(temporary), 0)
        except pythoncom.com_error as error:
            raise StorageError(f"cannot be written ({error.strerror}).", entry) from error


def _write_bundle(entry: Path) -> None:
    facts = {
        "CFBundleName": _NAME,
        "CFBundleIdentifier": f"local.{_NAME}",
        "CFBundlePackageType": "APPL",
        "CFBundleExecutable": _NAME,
        "CFBundleIconFile": "icon.icns",
        # Otherwise macOS would start a script under Rosetta.
        "LSArchitecturePriority": ["arm64"],
    }
    contents = entry / "Contents"
    write_text(contents / "Info.plist", plistlib.dumps(facts).decode())
    copy_file(_napari_icon(".icns"), contents / "Resources" / "icon.icns")
    script = contents / "MacOS" / _NAME
    write_text(script, f'#!/bin/sh\nexec {shlex.join([sys.executable, *_ARGUMENTS])} "$@"\n')
    script.chmod(0o755)
