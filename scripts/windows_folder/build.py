"""The steps that make the Windows folder and its zip."""

import shutil
import sys
import tempfile
import zipfile
from importlib.metadata import distributions
from importlib.resources import files
from pathlib import Path, PureWindowsPath

from napari_mvh.encoders.adapters.adapter_file import source_of
from napari_mvh.encoders.catalogue.entry import CatalogueEntry
from napari_mvh.encoders.catalogue.lookup import find_entry
from napari_mvh.encoders.weights.folder import BARE_RESNET, CONFIG, SHIPPED_ENCODERS, weight_files, weights_digest
from napari_mvh.encoders.weights.obtaining import obtain
from napari_mvh.errors import MvhError
from napari_mvh.files import remove, replacing
from napari_mvh.models.card import read_card
from napari_mvh.progress import finish
from scripts.windows_folder import licences, runtime
from scripts.windows_folder.runtime import PYTHON, SITE

LONGEST_PATH = 140
"""Windows allows 259 characters, so this leaves 118 for the folder that the zip is extracted into."""
_HERE = Path(__file__).parent


def build(out: Path) -> Path:
    """Make `out`/napari-mvh anew, and return its zip."""
    if not sys.version.startswith(f"{PYTHON}."):
        raise MvhError(f"Run this with Python {PYTHON}, since it compiles the folder's bytecode.")
    folder = out / "napari-mvh"
    python = folder / "python"
    remove(folder)
    with tempfile.TemporaryDirectory() as temporary:
        records = runtime.add_python(python, Path(temporary, "python"))
        records += runtime.fetch_from_conda(Path(temporary, "texts"), "--no-deps", *licences.LENDERS)
    runtime.install_wheels(python, runtime.ROOT, runtime.QT)
    runtime.trim_wheels(python)
    encoders = add_encoders(python / SITE)
    components = [
        *map(licences.of_conda_package, records),
        *licences.of_wheels(python / SITE),
        *map(licences.of_encoder, encoders),
    ]
    licences.write_licences(folder / "licences", components)
    for texts in (python / SITE).glob("*.dist-info/licenses"):  # They are collected now, and have the longest paths.
        remove(texts)
    add_launchers(folder)
    runtime.compile_bytecode(python)
    fit_paths_to_windows(folder)
    (project,) = distributions(name="napari-mvh", path=[str(python / SITE)])
    return make_zip(folder, out / f"napari-mvh-{project.version}-windows.zip")


def add_encoders(site: Path) -> list[CatalogueEntry]:
    """Copy in the encoders that the shipped models would otherwise download, and return their entries."""
    bundled = site / "napari_mvh/bundled"
    specs = (read_card(model).feature_spec for model in bundled.glob("*.mvh"))
    revisions = {source_of(spec): spec.revision for spec in specs if spec is not None}
    revisions.pop(str(BARE_RESNET), None)
    entries = []
    for name, revision in sorted(revisions.items()):
        entry = find_entry(name)
        source = finish(obtain(name))
        if entry is None or weights_digest(source) != revision:
            raise MvhError("does not hold the catalogue's weights that a shipped model was trained with.", source)
        target = bundled / SHIPPED_ENCODERS.name / entry.hub_name
        target.mkdir(parents=True, exist_ok=True)
        for file in (source / CONFIG, *weight_files(source)):
            shutil.copyfile(file, target / file.name)
        entries.append(entry)
    return entries


def add_launchers(folder: Path) -> None:
    _write_launcher(folder / "napari-mvh.exe", "w64.exe", r"python\pythonw.exe")
    _write_launcher(folder / "command-line/napari-mvh.exe", "t64.exe", r"..\python\python.exe")
    shutil.copyfile(_HERE / "README.txt", folder / "README.txt")


def _write_launcher(target: Path, stub: str, interpreter: str) -> None:
    """Join one of distlib's launchers, the path of Python relative to it, and a zip with the program to run.

    This is the form of pip's own launchers. distlib writes it only when it runs on Windows.
    """
    target.parent.mkdir(exist_ok=True)
    target.write_bytes((files("distlib") / stub).read_bytes() + f"#!<launcher_dir>\\{interpreter}\n".encode())
    with tempfile.TemporaryFile() as program, target.open("ab") as launcher:
        with zipfile.ZipFile(program, "w") as archive:
            archive.write(_HERE / "launcher.py", "__main__.py")
        program.seek(0)
        shutil.copyfileobj(program, launcher)


def fit_paths_to_windows(folder: Path) -> None:
    """Raise an error unless Windows can extract every file. Bytecode with too long a path is simply left out."""
    seen: set[PureWindowsPath] = set()
    for file in _files_in(folder):
        name = PureWindowsPath(file.relative_to(folder.parent))
        if name in seen:
            raise MvhError("differs from another file only in letter case, which Windows ignores.", file)
        seen.add(name)
        if len(str(name)) > LONGEST_PATH:
            if file.suffix != ".pyc":
                raise MvhError(f"has a path of over {LONGEST_PATH} characters in the zip.", file)
            remove(file)


def make_zip(folder: Path, target: Path) -> Path:
    with (
        replacing(target) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        for file in _files_in(folder):
            archive.write(file, file.relative_to(folder.parent))
    return target


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
