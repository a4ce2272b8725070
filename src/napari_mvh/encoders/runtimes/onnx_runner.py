"""Running an encoder in ONNX Runtime, from an export that is made once and kept in the cache."""

import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.cache import mark_used
from napari_mvh.errors import StorageError
from napari_mvh.features.adapters import leave_adapter
from napari_mvh.features.recipe import Identity
from napari_mvh.files import cache_folder, digest_of, part_name, quick_digest, remove
from napari_mvh.progress import Progress, Steps, in_background

GRAPH_FILE = "encoder.onnx"
INPUT_NAME = "tiles"
ALLOW_REMOTE_CODE = "--allow-remote-code"
_DIGEST_FILE = "digest"
_EXPORT_VERSION = 2
_PIXELS_PER_RUN = 4 * 98 * 98


class ExportError(Exception):
    """The encoder cannot be exported, or its export cannot be run. PyTorch may still run it."""


def import_runtime() -> Any:
    # Its official builds report to Microsoft unless this is set before they load.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except ImportError as error:
        raise ExportError(str(error)) from error
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_session(graph: Path, threads: int = 1) -> Any:
    onnxruntime = import_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxRunner:
    """Runs an exported encoder.

    Each core takes a few tiles at a time, which is faster than all cores sharing each layer of one batch.
    """

    def __init__(self, graph: Path, cores: int, tiles_per_run: int) -> None:
        self.tiles_per_run = tiles_per_run
        try:
            self._session = open_session(graph)
        except Exception as error:  # its errors share no base class
            raise ExportError(str(error).strip().partition("\n")[0][:200]) from error
        self._pool = ThreadPoolExecutor(cores, thread_name_prefix="encoder")

    def submit(self, tiles: Pixels) -> Callable[[], Floats]:
        parts = np.split(tiles, range(self.tiles_per_run, len(tiles), self.tiles_per_run))
        runs = [self._pool.submit(self._session.run, None, {INPUT_NAME: part}) for part in parts]
        return lambda: np.concatenate([run.result()[0] for run in runs])


def load_onnx(
    folder: Path, identity: Identity, precision: str, cores: int, *, allow_remote_code: bool = False
) -> Steps[OnnxRunner]:
    import_runtime()
    graph = exported_graph(identity, precision)
    # In int8, a transformer takes its ranges from the tiles that it runs on, so each must run alone.
    tiles_per_run = 1 if precision == "int8" else max(1, _PIXELS_PER_RUN // identity.crop_px**2)
    if graph.exists():
        mark_used(graph.parent)
        with suppress(ExportError, OSError):  # written for another version of the runtime, or damaged
            if (graph.parent / _DIGEST_FILE).read_bytes() == _digest_of_export(graph.parent):
                return OnnxRunner(graph, cores, tiles_per_run)
        remove(graph.parent)
    work = graph.parent.with_name(part_name())
    try:
        yield from _export(folder, identity, precision, work, graph.parent, allow_remote_code)
    except (OSError, StorageError) as error:
        cause = getattr(error, "strerror", error)
        raise ExportError(f"its export cannot be kept in {graph.parents[1]}: {cause}") from error
    finally:
        remove(work)
    return OnnxRunner(graph, cores, tiles_per_run)


def _digest_of_export(folder: Path) -> bytes:
    """The runtime loads damaged weights without a word."""
    return quick_digest(sorted(file for file in folder.iterdir() if file.name != _DIGEST_FILE)).encode()


def exported_graph(identity: Identity, precision: str) -> Path:
    key = digest_of(_EXPORT_VERSION, precision, identity.model_dump_json(exclude={"encoder", "tile_mpp"}))
    return cache_folder() / "encoders" / key / GRAPH_FILE


def _export(
    folder: Path, identity: Identity, precision: str, work: Path, target: Path, allow_remote_code: bool
) -> Steps[None]:
    """Export an encoder in a process of its own.

    Exporting holds Python's lock for seconds, and could not be cancelled in a thread.
    """
    work.mkdir(parents=True)
    made = work / "export"
    leave_adapter(identity, work)
    arguments = (folder, identity.model_dump_json(), precision, made, *[ALLOW_REMOTE_CODE] * allow_remote_code)
    # -P keeps a user's working folder, which might hold a "torch.py", off the module path.
    command = [sys.executable, "-P", "-m", "napari_mvh.encoders.runtimes.onnx_export", *map(str, arguments)]
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    try:
        status = Progress("Preparing the encoder for this computer (only once)")
        _, messages = yield from in_background(process.communicate, lambda: status)
    finally:
        process.kill()
        process.wait()
    if process.returncode:
        lines = messages.decode(errors="replace").strip().splitlines()
        raise ExportError(lines[-1][:200] if lines else f"exporting ended with status {process.returncode}")
    (made / _DIGEST_FILE).write_bytes(_digest_of_export(made))
    try:
        made.rename(target)
    except OSError:
        if not (target / GRAPH_FILE).exists():  # otherwise, another run was quicker
            raise
