"""Finding a way to draw with OpenGL: the computer's own driver, or else software.

Each way is tried in a process of its own, because a bad driver can crash or hang it, and because a process cannot
change its OpenGL library once it has loaded one.
"""

import ctypes
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from napari_mvh.errors import MvhError
from napari_mvh.failures import log_failure, log_file

_DRIVER = "driver"
_TIMEOUT_SECONDS = 120
_ANSWER = "Drawn by "
_COLOUR = (200, 100, 50, 255)
_VERTEX_SHADER = """
attribute vec2 corner;
attribute vec2 shift;
void main() { gl_Position = vec4(corner + shift, 0, 1); }
"""
_FRAGMENT_SHADER = """
uniform sampler2D picture;
void main() { gl_FragColor = texture2D(picture, vec2(0.5)); }
"""
_ADVICE = {
    "win32": "Ask your IT service to install the graphics driver, or to allow OpenGL on this remote desktop.",
    "linux": "Install the graphics driver, or Mesa (on Debian: libgl1, libegl1, libgl1-mesa-dri and libxcb-cursor0).",
}


class Graphics(NamedTuple):
    way: str
    about: str
    """The names and versions of Qt and OpenGL."""

    @property
    def is_fallback(self) -> bool:
        return self.way != _DRIVER

    def use(self) -> None:
        """Make this process draw this way. Call it before napari's viewer, vispy or PyOpenGL is imported."""
        _ways()[self.way]()


def find_graphics() -> Graphics:
    """Return the first way in which a test picture comes out right."""
    failures = []
    for way in _ways():
        command = [sys.executable, "-P", "-X", "utf8", "-m", __name__, way]
        try:
            output = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
            ).stdout
        except subprocess.TimeoutExpired:
            output = f"No answer in {_TIMEOUT_SECONDS} seconds."
        if _ANSWER in output:
            return Graphics(way, output.partition(_ANSWER)[2].splitlines()[0])
        failures.append(f"Drawing by {way} failed:\n{output}")
    log_failure("\n".join(failures))
    raise MvhError(
        "The window cannot open, because this screen cannot draw with OpenGL 2.1, not even in software. "
        f"{_ADVICE.get(sys.platform, 'Update the graphics driver.')} Slides can still be analysed without the window, "
        f"with 'napari-mvh analyse'. The details are in {log_file()}."
    )


def _ways() -> dict[str, Callable[[], None]]:
    fallbacks = {
        "win32": {"software": _use_qts_mesa},
        "linux": {"software": _use_mesa, "software-egl": _use_mesa_without_glx},
    }
    return {_DRIVER: lambda: None} | fallbacks.get(sys.platform, {})


def _use_mesa() -> None:
    os.environ.pop("LIBGL_ALWAYS_INDIRECT", None)  # Indirect rendering ends at OpenGL 1.4.
    os.environ.update(LIBGL_ALWAYS_SOFTWARE="1", __GLX_VENDOR_LIBRARY_NAME="mesa")


def _use_mesa_without_glx() -> None:
    """Draw through EGL, which needs nothing of the X server but to show the finished picture."""
    _use_mesa()
    os.environ.update(QT_XCB_GL_INTEGRATION="xcb_egl", PYOPENGL_PLATFORM="egl")


def _use_qts_mesa() -> None:
    """Make Qt, PyOpenGL and vispy all call the Mesa that comes with Qt for Windows.

    Qt falls back to it unasked, but the other two would still call Windows's opengl32.dll, in which no context is
    current, and the canvas would stay black.
    """
    if sys.platform != "win32":
        return
    from OpenGL import platform
    from qtpy.QtCore import QLibraryInfo

    kinds = (QLibraryInfo.LibraryPath.BinariesPath, QLibraryInfo.LibraryPath.PrefixPath)
    places = [Path(QLibraryInfo.path(kind)) / "opengl32sw.dll" for kind in kinds]
    if (file := next(filter(Path.is_file, places), None)) is None:
        raise MvhError("is missing, so Qt cannot draw in software.", places[0])
    os.environ["QT_OPENGL"] = "software"
    os.environ.pop("QT_OPENGL_DLL", None)
    # PyOpenGL has no setting for its library, and its present platform has bound functions of the system's already.
    replacement = type(platform.PLATFORM)()
    replacement.GL = ctypes.WinDLL(str(file))
    replacement.install(vars(platform))
    ctypes.windll.opengl32 = ctypes.WinDLL(str(file))  # vispy takes it from here.


def _draw_test_picture() -> str:
    """Draw as napari does, with a shader, a texture and instances, through Qt, vispy and PyOpenGL. Name what drew."""
    import napari  # noqa: F401 (It chooses Qt's platform on Wayland.)
    import numpy as np
    import qtpy
    from vispy import app, gloo  # type: ignore[import-untyped]

    gloo.gl.use_gl("gl+")
    canvas = app.Canvas(app=qtpy.API_NAME, size=(8, 8), show=False)
    canvas.native.grabFramebuffer()  # This makes Qt create the context without showing a window.
    canvas.set_current()
    if not canvas.native.isValid():
        raise MvhError("Qt cannot create an OpenGL context.")
    version, renderer = (gloo.gl.glGetParameter(name) for name in (gloo.gl.GL_VERSION, gloo.gl.GL_RENDERER))
    about = f"{qtpy.API_NAME} {qtpy.QT_VERSION}, OpenGL {version} on {renderer}"
    if canvas.native.context().format().version() < (2, 1):
        raise MvhError(f"{about} is too old.")
    program = gloo.Program(_VERTEX_SHADER, _FRAGMENT_SHADER)
    program["corner"] = np.array([(-1, -1), (3, -1), (-1, 3)], np.float32)
    program["shift"] = gloo.VertexBuffer(np.zeros((2, 2), np.float32), divisor=1)
    program["picture"] = np.full((2, 2, 4), _COLOUR, np.uint8)
    with gloo.FrameBuffer(gloo.RenderBuffer((8, 8, 4))) as target:
        gloo.set_viewport(0, 0, 8, 8)
        program.draw("triangles")
        if not np.allclose(target.read(), _COLOUR, atol=2):
            raise MvhError(f"The test picture came out wrong with {about}.")
    return about


if __name__ == "__main__":
    _ways()[sys.argv[1]]()
    sys.stdout.write(f"{_ANSWER}{_draw_test_picture()}\n")
    sys.stdout.flush()
    os._exit(0)  # Some drivers crash or hang while they are unloaded.
