"""Python and the wheels for Windows, without the parts that the program never uses."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from napari_mvh.files import remove

CondaRecord = dict[str, Any]

ROOT = Path(__file__).parents[2]
PYTHON = "3.11"
SITE = Path("Lib/site-packages")
QT = "pyside6-essentials==6.9.3"
"""PyQt is under the GPL, and PySide under the LGPL. From Qt 6.10 on it needs Windows's ICU, which Wine lacks."""

_UNUSED_OF_PYTHON = (
    *("Lib/ensurepip", "Lib/idlelib", "Lib/lib2to3", "Lib/test", "Lib/tkinter", "Lib/turtledemo", "Lib/venv"),
    *("DLLs/_test*", "DLLs/_tkinter.pyd", "tcl*.dll", "tk*.dll", "zlib1.dll"),
)
_UNUSED_OF_WHEELS = (
    *("bin", "*.pth", "**/tests", "**/_tests", "**/*.lib", "**/*.pdb", "**/*.exe", "torch/include"),
    "napari_mvh-*/direct_url.json",  # It names a folder of the computer that built this.
    *("jedi/third_party/django-stubs", "jedi/third_party/typeshed/stubs", "debugpy", "debugpy-*", "onnx/backend/test"),
    *("adodbapi", "isapi", "pythonwin", "PyWin32.chm"),
    # These video and camera codecs are under patents, or under terms that we could not pass on.
    *("cv2/opencv_videoio_ffmpeg*", "imagecodecs/_heif.*", "imagecodecs/_jetraw.*", "imagecodecs/_jpegxs.*"),
)
_QT_MODULES = (
    *("Core", "Gui", "Network", "OpenGL", "OpenGLWidgets", "PrintSupport", "Svg", "SvgWidgets", "Widgets"),
    "Test",  # vispy imports it.
)
# The wheel also holds tools and modules that are under the GPL alone, so what is kept is listed.
_USED_OF_QT = (
    *(f"Qt6{module}.dll" for module in _QT_MODULES),
    *(f"Qt{module}.pyd" for module in _QT_MODULES),
    *("*.py", "support/**/*.py", "pyside6.abi3.dll"),
    *(f"plugins/{kind}/*" for kind in ("iconengines", "platforms", "styles")),
    *(f"plugins/imageformats/q{kind}.dll" for kind in ("gif", "ico", "jpeg", "svg")),
    "opengl32sw.dll",  # This draws in software where there is no graphics driver.
)
_RARELY_IMPORTED = "/transformers/models/(?!auto/|dinov2/)|/onnxruntime/(tools|transformers)/"
"""Bytecode for these thousands of files would only make unzipping slower."""
_SEARCH_PATH = ("DLLs", "Lib", SITE, SITE / "win32", SITE / "win32/lib")


def fetch_from_conda(environment: Path, *packages: str) -> list[CondaRecord]:
    """Make a conda-forge environment for Windows, and return the records of its packages."""
    options = ["--yes", "--quiet", "--platform", "win-64", "--override-channels", "--channel", "conda-forge"]
    subprocess.run(["micromamba", "create", *options, "--prefix", environment, *packages], check=True)
    return [json.loads(file.read_bytes()) for file in sorted(environment.glob("conda-meta/*.json"))]


def add_python(python: Path, environment: Path) -> list[CondaRecord]:
    """Lay Python out so that it works wherever it is, and return the records of the packages that it comes from.

    They include Microsoft's C and C++ runtimes, which a computer may lack.
    """
    records = fetch_from_conda(environment, f"python={PYTHON}")
    for name in ("DLLs", "Lib"):
        shutil.copytree(environment / name, python / name, ignore=shutil.ignore_patterns("__pycache__"))
    # Windows looks for a DLL beside the program first. Conda would add Library/bin to the PATH instead.
    for file in _matches(environment, ("python*.exe", "*.dll", "Library/bin/*.dll")):
        shutil.copyfile(file, python / file.name)
    _delete(python, _UNUSED_OF_PYTHON)
    # With this file, Python ignores the registry, PYTHONPATH, PYTHONHOME and the user's own packages.
    search_path = "".join(f"{folder}\n" for folder in _SEARCH_PATH).replace("/", "\\")
    (python / f"python{PYTHON.replace('.', '')}._pth").write_text(search_path, encoding="utf-8")
    copied = {file.name for file in python.glob("*.dll")}
    return [record for record in records if copied & {Path(name).name for name in record["files"]}]


def install_wheels(python: Path, *requirements: str | Path) -> None:
    target = ["--target", python / SITE, "--python-platform", "x86_64-pc-windows-msvc", "--python-version", PYTHON]
    # Left to itself, uv could reuse a wheel of this project that it built before the source changed.
    options = ["--quiet", "--constraint", ROOT / "constraints.txt", "--reinstall-package", "napari-mvh"]
    subprocess.run([sys.executable, "-m", "uv", "pip", "install", *target, *options, *requirements], check=True)


def trim_wheels(python: Path) -> None:
    site = python / SITE
    _delete(site, _UNUSED_OF_WHEELS)
    used = set(_matches(site / "PySide6", _USED_OF_QT))
    for file in _matches(site / "PySide6", ["**/*"]):
        if file.is_file() and file not in used:
            remove(file)
    # A process uses only the first C++ runtime that it meets, and an older one crashes libraries built for a newer.
    for copy in _matches(site, ["**/*140*.dll"]):
        if (python / copy.name).is_file():
            remove(copy)  # It may be a link into uv's cache, which must not be written through.
            shutil.copyfile(python / copy.name, copy)
    for file in site.glob("pywin32_system32/*.dll"):  # Its .pth file, which is not run here, would point to them.
        shutil.copyfile(file, python / file.name)


def compile_bytecode(folder: Path) -> None:
    """Compile ahead, since the folder may be read-only. Unzipping changes files' times, so these are not compared."""
    options = ["-qq", "-j", "0", "--invalidation-mode", "unchecked-hash", "-s", folder, "-x", _RARELY_IMPORTED]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPYCACHEPREFIX"}
    # It reports failure because some packages hold files for other versions of Python.
    subprocess.run([sys.executable, "-W", "ignore", "-m", "compileall", *options, folder], env=environment, check=False)


def _matches(folder: Path, patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern)]


def _delete(folder: Path, patterns: Iterable[str]) -> None:
    for path in _matches(folder, patterns):
        remove(path)
