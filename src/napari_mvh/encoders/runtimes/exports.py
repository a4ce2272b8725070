"""An encoder's export to ONNX, which is made once and kept in the cache."""

import subprocess
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_mvh.cache import mark_used
from napari_mvh.encoders.runtimes.hollow_graphs import fill_graph
from napari_mvh.encoders.runtimes.onnx_runner import ExportError, OnnxRunner, import_runtime
from napari_mvh.errors import StorageError
from napari_mvh.features.adapters import leave_adapter
from napari_mvh.features.recipe import FeatureSpec
from napari_mvh.files import cache_folder, digest_of, part_name, quick_digest, remove
from napari_mvh.progress import Progress, Steps

GRAPH_FILE = "encoder.onnx"
ALLOW_REMOTE_CODE = "--allow-remote-code"
_DIGEST_FILE = "digest"
_EXPORT_VERSION = 2
_SHIPPED = Path(__file__).parents[2] / "bundled" / "graphs"
_POLL_SECONDS = 0.1


class Export:
    """The export of one encoder in one precision, whether or not it has been made yet."""

    def __init__(
        self, folder: Path, feature_spec: FeatureSpec, precision: str, cores: int, *, allow_remote_code: bool = False
    ) -> None:
        import_runtime()
        self._flags = [ALLOW_REMOTE_CODE] * allow_remote_code
        self._folder = folder
        self._feature_spec = feature_spec
        self._precision = precision
        self._cores = cores
        key = digest_of(_EXPORT_VERSION, precision, feature_spec.model_dump_json(exclude={"encoder", "tile_mpp"}))
        self.graph = cache_folder() / "encoders" / key / GRAPH_FILE
        self.shipped_graph = _SHIPPED / f"{key}.onnx.xz"
        self._work = self.graph.parent.with_name(part_name())
        self._made = self._work / "export"
        self._errors = self._work / "errors"
        self._process: subprocess.Popen[bytes] | None = None

    def at_hand(self) -> OnnxRunner | None:
        """A runner, if one can be had without exporting."""
        if self.graph.exists():
            mark_used(self.graph.parent)
            with suppress(ExportError, OSError):  # written for another version of the runtime, or damaged
                if (self.graph.parent / _DIGEST_FILE).read_bytes() == _digest_of_export(self.graph.parent):
                    return self._runner()
            remove(self.graph.parent)
        if self.shipped_graph.exists():
            with suppress(ExportError), self._in_the_cache():
                self._made.mkdir(parents=True)
                fill_graph(self.shipped_graph, self._folder, self._feature_spec, self._made / GRAPH_FILE)
                return self._keep()
        return None

    def start(self) -> None:
        """Export in a process of its own. In a thread it would hold Python's lock for seconds, and not be stopped."""
        with self._in_the_cache():
            self._work.mkdir(parents=True)
            leave_adapter(self._feature_spec, self._work)
            arguments = [self._folder, self._feature_spec.model_dump_json(), self._precision, self._made, *self._flags]
            # -P keeps a user's working folder, which might hold a "torch.py", off the module path.
            command = [sys.executable, "-P", "-m", "napari_mvh.encoders.runtimes.onnx_export", *map(str, arguments)]
            with self._errors.open("wb") as errors:
                quiet = subprocess.DEVNULL
                self._process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=errors)
        self._abandon = weakref.finalize(self, _end, self._process, self._work)

    @property
    def is_started(self) -> bool:
        return self._process is not None

    @property
    def has_ended(self) -> bool:
        return self._process is not None and self._process.poll() is not None

    def finish(self) -> Steps[OnnxRunner]:
        """Wait for the export, which is started if it has not been."""
        if self._process is None:
            self.start()
        assert self._process is not None
        try:
            while not self.has_ended:
                yield Progress("Preparing the encoder for this computer (only once)")
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_POLL_SECONDS)
            with self._in_the_cache():
                if status := self._process.returncode:
                    lines = self._errors.read_text(errors="replace").strip().splitlines()
                    raise ExportError(lines[-1][:200] if lines else f"exporting ended with status {status}")
                return self._keep()
        finally:
            self._abandon()

    def _keep(self) -> OnnxRunner:
        (self._made / _DIGEST_FILE).write_bytes(_digest_of_export(self._made))
        try:
            self._made.rename(self.graph.parent)
        except OSError:
            if not self.graph.exists():  # otherwise, another run was quicker
                raise
        remove(self._work)
        return self._runner()

    def _runner(self) -> OnnxRunner:
        return OnnxRunner(self.graph, self._cores, self._feature_spec.crop_px, self._precision)

    @contextmanager
    def _in_the_cache(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            remove(self._work)
            if isinstance(error, OSError | StorageError):
                cause = getattr(error, "strerror", error)
                raise ExportError(f"its export cannot be kept in {self._work.parent}: {cause}") from error
            raise


def _end(process: "subprocess.Popen[bytes]", work: Path) -> None:
    process.kill()
    process.wait()
    remove(work)


def _digest_of_export(folder: Path) -> bytes:
    """The runtime loads damaged weights without a word."""
    return quick_digest(sorted(file for file in folder.iterdir() if file.name != _DIGEST_FILE)).encode()
