"""Checking whether this computer can show the window, and saying why not where there is no console."""

import ctypes
import os
import sys

from napari_mvh.gui.graphics import find_graphics

IN_SOFTWARE = "The graphics driver cannot show slides here, so they are drawn in software, which is slower."
_MB_ICONERROR = 0x10


def why_no_window() -> str:
    """Return the reason why no window can be shown, or "".

    Call this before starting Qt, which aborts the whole process when it finds no display.
    """
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return "There is no display. Run this on a desktop, or under xvfb-run."
    try:
        import qtpy.QtWidgets  # noqa: F401
    except ImportError as error:
        return f"Qt cannot be loaded ({error}). Install napari-mvh with its extra 'all', or PyQt6 or PySide6."
    return ""


def describe_qt() -> str:
    """Name the Qt and the OpenGL with which the window would draw. Raise an error if there are none."""
    graphics = find_graphics()
    return graphics.about + (f". {IN_SOFTWARE}" if graphics.is_fallback else "")


def show_error(message: str) -> None:
    """Print a message and show it in a dialog, which needs no OpenGL, and on Windows no Qt."""
    sys.stderr.write(f"Error: {message}\n")
    if sys.platform == "win32":
        ctypes.windll.user32.MessageBoxW(None, message, "napari-mvh", _MB_ICONERROR)
    elif not why_no_window():
        from qtpy.QtCore import Qt
        from qtpy.QtWidgets import QApplication, QMessageBox

        os.environ["QT_XCB_GL_INTEGRATION"] = "none"
        _application = QApplication.instance() or QApplication([])
        box = QMessageBox(QMessageBox.Icon.Critical, "napari-mvh", message)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.exec()
