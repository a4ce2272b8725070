"""The program inside both of the Windows folder's .exe files. It runs in the folder's own Python."""

import ctypes
import os
import sys
import traceback
from pathlib import Path

_ERROR_ICON = 0x10
_LINES_SHOWN = 12


def _forget_other_qt() -> None:
    """Drop the settings by which another program on this computer points to a Qt of its own."""
    os.environ["QT_API"] = "pyside6"
    for name in ("QT_PLUGIN_PATH", "QT_QPA_PLATFORM_PLUGIN_PATH"):
        os.environ.pop(name, None)


def _open_window() -> None:
    try:
        from napari_mvh.cli.desktop import main

        main()
    except Exception:  # The program explains its own failures, unless too much of it is missing.
        details = "\n".join(traceback.format_exc().splitlines()[-_LINES_SHOWN:])
        advice = "Its folder may be incomplete. Extract the whole zip again, into a folder with a short path."
        message = f"napari-mvh cannot start. {advice}\n\n{details}"
        ctypes.windll.user32.MessageBoxW(None, message, "napari-mvh", _ERROR_ICON)
        sys.exit(1)


def _run_command() -> None:
    from napari_mvh.cli.app import main

    main()


if __name__ == "__main__":
    _forget_other_qt()
    if Path(sys.executable).stem == "pythonw":
        _open_window()
    else:
        _run_command()
