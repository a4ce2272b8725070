import gc
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from napari_mvh.slides.phantom import draw_phantom, write_pyramid
from tests.helpers import CORNER_NEST, NESTS
from tests.warm_children import WarmChildren
from tests.workflows.faults import Hooks


def pytest_configure():
    """A window's model runs at this niceness, and would starve beside the other worker's processes."""
    if sys.platform != "win32":
        os.nice(max(0, 10 - os.nice(0)))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each file in one process, for its fixtures' sake, and start with the folders that take longest.

    Each process has a virtual display of its own. Without Xvfb they share one keyboard, so one process has all windows.
    """
    for item in items:
        shows_windows = item.path.parent.name == "gui" or re.search("demo|window|shown|panels", item.name)
        group = "windows" if shows_windows and not shutil.which("Xvfb") else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: item.path.parent.name not in ("gui", "cli", "workflows"))


@pytest.fixture(autouse=True)
def _collect_only_new_garbage(monkeypatch):
    """The imported libraries hold a million objects, which each of napari's garbage collections would scan again."""
    gc.collect()
    gc.freeze()
    for name in ("freeze", "unfreeze"):
        monkeypatch.setattr(gc, name, lambda: None)


@pytest.fixture(scope="session")
def warm_children():
    return WarmChildren()


@pytest.fixture(autouse=True)
def _start_workers_warm(request, monkeypatch):
    if sys.platform == "linux" and not request.node.get_closest_marker("cold_start"):
        monkeypatch.setattr("napari_mvh.workers.supervisor.subprocess", request.getfixturevalue("warm_children"))


@pytest.fixture(scope="session")
def shared_exports(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    (folder := (own if worker_id == "master" else own.parent) / "exports").mkdir(exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def _own_folders(tmp_path_factory, monkeypatch, shared_exports):
    """No test touches the user's cache or models. Exported encoders, which are slow to make, are shared."""
    folder = tmp_path_factory.mktemp("user")
    (folder / "cache").mkdir()
    with suppress(OSError):  # Windows allows links only to some users
        (folder / "cache/encoders").symlink_to(shared_exports, target_is_directory=True)
    monkeypatch.setenv("NAPARI_MVH_CACHE", str(folder / "cache"))
    monkeypatch.setenv("NAPARI_MVH_HOME", str(folder / "home"))


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("NAPARI_MVH_DATA")
    if not folder:
        pytest.skip("NAPARI_MVH_DATA does not name the folder of public data")
    return Path(folder)


@pytest.fixture(scope="session")
def corner_slide(tmp_path_factory):
    """A phantom of odd size with one nest in its far corner, and the nest's true outline."""
    path = tmp_path_factory.mktemp("slides") / "corner lésion.tif"
    phantom = draw_phantom(5, 1603, 1101, [CORNER_NEST], fill=True)
    write_pyramid(path, phantom.pixels)
    return path, phantom.nests[0]


@pytest.fixture(scope="session")
def clear_slide(tmp_path_factory):
    path = tmp_path_factory.mktemp("slides") / "clear.tif"
    write_pyramid(path, draw_phantom(6, 1280, 1024, 0).pixels)
    return path


@pytest.fixture(scope="session")
def encoders_at_hand():
    from napari_mvh.encoders.weights.obtaining import obtain
    from napari_mvh.progress import finish

    return {
        name: finish(obtain(name)) for name in ("dinov2-small-half", "facebook/dinov2-small", "timm/resnet18.a1_in1k")
    }


@pytest.fixture(scope="session")
def nests_slide(tmp_path_factory):
    """A phantom with three nests, and their true outlines."""
    path = tmp_path_factory.mktemp("slides") / "nests.tif"
    phantom = draw_phantom(8, 1792, 1280, NESTS, fill=True)
    write_pyramid(path, phantom.pixels)
    return path, phantom.nests


@pytest.fixture
def hooks(tmp_path, monkeypatch):
    return Hooks(tmp_path / "hooks", monkeypatch)


@pytest.fixture
def hub(tmp_path):
    from tests.encoders.mock_hub import serving

    with serving(tmp_path) as mock:
        yield mock


@pytest.fixture
def with_code(tmp_path, monkeypatch):
    """The folder of an encoder with code of its own, and the file that exists once that code has run."""
    from tests.encoders.with_code import save_with_code

    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    for name in [name for name in sys.modules if name.startswith("transformers_modules")]:
        monkeypatch.delitem(sys.modules, name)
    return tmp_path / "own", save_with_code(tmp_path / "own")
