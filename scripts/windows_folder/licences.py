"""Collecting the licence of everything in the folder, and refusing what may not be handed out with it."""

import csv
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path

from napari_mvh.encoders.catalogue.entry import CatalogueEntry
from napari_mvh.encoders.weights.hub import page_of
from napari_mvh.errors import MvhError
from scripts.windows_folder.runtime import CondaRecord

LENDERS = ("mkl-include", "llvm-openmp")
"""Conda packages with texts that wheels leave out: Intel's for the MKL in torch, and LLVM's for Qt's OpenGL."""

_STANDARD_TEXTS = Path("/usr/share/common-licenses")
_LICENCE_FILE = re.compile(r"licen[cs]e|copying|notice|patents", re.IGNORECASE)
_REDISTRIBUTABLE = re.compile(
    r"\b(0?BSD|MIT|Apache|ISC|MPL|Mozilla|LGPL|PSFL?|Python Software Foundation)\b", re.IGNORECASE
)
_NOT_WITH_OURS = re.compile(r"\bA?GPL|(?<!Lesser )General Public|Proprietary|Non-?commercial|\bNC\b", re.IGNORECASE)
_CHOICE = re.compile(r"\b(?:LGPL|BSD)[\w.-]*(?: OR GPL[\w.-]*)+")


@dataclass(frozen=True)
class Component:
    name: str
    version: str
    licence: str
    source: str
    texts: dict[str, bytes]
    """Its licences and notices, by their files' names."""


def of_conda_package(record: CondaRecord) -> Component:
    folder = Path(record["extracted_package_dir"]) / "info/licenses"
    files = (file for file in sorted(folder.rglob("*")) if file.suffix.lower() not in (".docx", ".rtf"))
    source = f"conda-forge's package {record['name']}"
    texts = (
        {"blessing": b"SQLite is in the public domain."} if record["license"] == "blessing" else _read(files, folder)
    )
    return Component(record["name"], record["version"], record["license"], source, texts)


def of_wheels(site: Path) -> list[Component]:
    return sorted((_of_wheel(wheel, site) for wheel in distributions(path=[str(site)])), key=lambda each: each.name)


def of_encoder(entry: CatalogueEntry) -> Component:
    assert entry.pin is not None
    _check(entry.hub_name, entry.licence)
    name = entry.hub_name.replace("/", "--")
    return Component(name, entry.pin.commit, entry.licence, page_of(entry.hub_name), _standard(entry.licence))


def write_licences(folder: Path, components: Iterable[Component]) -> None:
    """Write one file for each component, an index of them all, and our notices."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(Path(__file__).with_name("NOTICES.txt"), folder / "NOTICES.txt")
    with (folder / "INDEX.csv").open("w", encoding="utf-8", newline="") as file:
        index = csv.writer(file)
        index.writerow(["component", "version", "licence", "source"])
        for each in components:
            if not each.texts:
                raise MvhError(f"comes with no text of its licence ({each.licence}).", each.name)
            index.writerow([each.name, each.version, each.licence, each.source])
            parts = (f"===== {name} =====\n\n".encode() + text for name, text in each.texts.items())
            (folder / f"{each.name}.txt").write_bytes(b"\n\n".join(parts))


def _of_wheel(wheel: Distribution, site: Path) -> Component:
    licence = _stated_licence(wheel)
    _check(wheel.name, licence)
    files = [site / file for file in wheel.files or () if _LICENCE_FILE.search(str(file))]
    texts = _read((file for file in files if file.suffix not in (".py", ".pyi")), site)
    if _CHOICE.match(licence):  # Qt's wheels hold only a note on the commercial licence, which we do not use.
        texts = _standard("LGPL-3", "GPL-3")
    elif not texts and "apache" in licence.lower():  # Its description is kept for the credits that it may hold.
        texts = _standard("Apache-2.0") | {"METADATA": (wheel.read_text("METADATA") or "").encode()}
    source = f"{wheel.name} {wheel.version} in the Python Package Index"
    return Component(wheel.name.lower(), wheel.version, licence, source, texts)


def _stated_licence(wheel: Distribution) -> str:
    metadata = wheel.metadata
    classifiers = [each.rpartition(" :: ")[2] for each in metadata.get_all("Classifier", []) if "License ::" in each]
    free_text = metadata.get("License", "").strip().partition("\n")[0]
    return metadata.get("License-Expression") or " AND ".join(classifiers) or free_text


def _check(name: str, licence: str) -> None:
    """Refuse a licence that we do not know, or one such as the GPL, which would bind the whole folder."""
    if _NOT_WITH_OURS.search(_CHOICE.sub("", licence)) or not _REDISTRIBUTABLE.search(licence):
        raise MvhError(f"has a licence under which we may not hand it out: {licence or 'none is stated'}.", name)


def _standard(*names: str) -> dict[str, bytes]:
    return _read((_STANDARD_TEXTS / name for name in names), _STANDARD_TEXTS)


def _read(files: Iterable[Path], folder: Path) -> dict[str, bytes]:
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files if file.is_file()}
