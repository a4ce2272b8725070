"""Ask pip whether the dependencies resolve, with wheels only, on every Python and system that the project claims.

python -m scripts.check_pythons

uv, which makes the pins, ignores a package's upper bound on Python, and pip does not. If pip accepts the pinned
releases, then `pip install .` has a solution too. pip is given a copy of the index whose wheels hold nothing but their
metadata, so that no wheel is downloaded.
"""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

# pip has no public interface. These parts bring the user's own index, proxy and certificates with them.
from pip._internal.commands import create_command
from pip._internal.index.collector import LinkCollector, parse_links
from pip._internal.models.link import Link
from pip._internal.network.lazy_wheel import LazyZipOverHTTP
from pip._vendor.packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
_PYTHON_CLASSIFIER = "Programming Language :: Python :: "
PYTHONS = [
    line.removeprefix(_PYTHON_CLASSIFIER)
    for line in PROJECT["classifiers"]
    if line.startswith(f"{_PYTHON_CLASSIFIER}3.")
]
_CONNECTIONS = 10
_GLIBC_MINOR = 36
"""That of Debian 12."""
# Even with --platform and --python-version, pip evaluates markers for the running system.
_PIP_ELSEWHERE = """
import json, runpy, sys
from pip._vendor.packaging import markers
target = json.loads(sys.argv.pop(1))
environment = markers.default_environment() | target
markers.default_environment = environment.copy
assert all(markers.Marker(f"{name} == '{value}'").evaluate() for name, value in target.items())
runpy.run_module("pip", run_name="__main__")
"""


class System(NamedTuple):
    """The values of four environment markers, and the tags of the wheels that the system takes."""

    platform_system: str
    platform_machine: str
    sys_platform: str
    os_name: str
    tags: list[str]


def _linux(machine: str) -> System:
    glibcs = ["2014", *(f"_2_{minor}" for minor in range(5, _GLIBC_MINOR + 1))]
    return System("Linux", machine, "linux", "posix", [f"manylinux{glibc}_{machine}" for glibc in glibcs])


SYSTEMS = (
    _linux("x86_64"),
    _linux("aarch64"),
    System("Windows", "AMD64", "win32", "nt", ["win_amd64"]),
    System("Darwin", "arm64", "darwin", "posix", ["macosx_14_0_arm64"]),
)


def copy_index(folder: Path) -> None:
    """Write an index of the pinned releases into `folder`."""
    versions = defaultdict(set)
    for line in (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            pin = Requirement(line)
            versions[pin.name] |= {exact.version for exact in pin.specifier}
    command = create_command("download")
    options, _ = command.parse_args(["--no-cache-dir"])
    with command.main_context(), ThreadPoolExecutor(_CONNECTIONS) as pool:
        collector = LinkCollector.create(command.get_default_session(options), options)
        list(pool.map(partial(_copy_project, collector, folder), versions, versions.values()))


def _copy_project(collector: LinkCollector, index: Path, name: str, versions: set[str]) -> None:
    address = collector.search_scope.get_index_urls_locations(name)[0]
    if (page := collector.fetch_response(Link(address, cache_link_parsing=False))) is None:
        sys.exit(f"{address} cannot be read.")
    wheels = [link for link in parse_links(page) if link.is_wheel]
    (folder := index / name).mkdir()
    for version in versions:
        if release := [link for link in wheels if link.filename.split("-")[1] == version]:
            # Like uv, this takes the wheels of one release to have the same dependencies.
            metadata = _read_metadata(collector, release[0])
            for link in release:
                with zipfile.ZipFile(folder / link.filename, "w") as wheel:
                    for member, content in metadata.items():
                        wheel.writestr(member, content)
    anchors = [
        f'<a href="{link.filename}" data-requires-python="{link.requires_python or ""}"></a>'
        for link in wheels
        if (folder / link.filename).exists()
    ]
    (folder / "index.html").write_text("\n".join(["<!DOCTYPE html>", *anchors]), encoding="utf-8")


def _read_metadata(collector: LinkCollector, link: Link) -> dict[str, bytes]:
    with LazyZipOverHTTP(link.url_without_fragment, collector.session, 1 << 17) as file, zipfile.ZipFile(file) as wheel:
        wanted = (".dist-info/METADATA", ".dist-info/WHEEL")
        return {name: wheel.read(name) for name in wheel.namelist() if name.endswith(wanted) and name.count("/") == 1}


def objection(index: Path, python: str, system: System) -> str:
    """Return what pip says against installing on this Python and system, or "" if it would install."""
    markers = system._asdict() | {"python_version": python, "python_full_version": f"{python}.0"}
    platforms = [f"--platform={tag}" for tag in markers.pop("tags")]
    command = [sys.executable, "-c", _PIP_ELSEWHERE, json.dumps(markers), "--isolated", "install", "--quiet"]
    command += ["--dry-run", "--ignore-installed", "--disable-pip-version-check", f"--target={index / 'unused'}"]
    command += [f"--index-url={index.as_uri()}", "--only-binary=:all:", f"--python-version={python}", *platforms]
    command += PROJECT["dependencies"] + PROJECT["optional-dependencies"]["all"]
    environment = os.environ | {"PIP_CONFIG_FILE": os.devnull}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    return (done.stderr.strip() or f"pip ended with status {done.returncode}.") if done.returncode else ""


def main() -> None:
    targets = list(product(PYTHONS, SYSTEMS))
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(os.cpu_count()) as pool:
        copy_index(index := Path(temporary))
        objections = list(pool.map(lambda target: objection(index, *target), targets))
    for (python, system), text in zip(targets, objections, strict=True):
        print(f"Python {python} on {system.platform_system} {system.platform_machine}: {text or 'resolves'}")
    sys.exit(any(objections))


if __name__ == "__main__":
    main()
