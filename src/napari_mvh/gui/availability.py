"""Checking whether this computer can show a window."""

import os
import sys

from napari_mvh.errors import MvhError


def why_no_window() -> str:
    """Return the reason why no window can be shown, or "".

    Call this before starting Qt, which aborts the whole process when it finds no display.
    """
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return "There is no display. Run this on a desktop, or under xvfb-run."
    try:
        import qtpy.QtWidgets  # noqa: F401
    except ImportError as error:
        return f"Qt cannot be loaded ({error}). Install it with: pip install pyqt6"
    return ""


def describe_qt() -> str:
    """Name Qt's version and platform. This starts Qt and OpenGL, which may abort the process."""
    import qtpy
    from qtpy.QtGui import QGuiApplication, QOpenGLContext

    application = QGuiApplication([])
    if not QOpenGLContext().create():
        raise MvhError("Qt starts, but OpenGL does not. Install or update the graphics driver.")
    return f"{qtpy.API_NAME} {qtpy.QT_VERSION} on {application.platformName()}, with OpenGL"
