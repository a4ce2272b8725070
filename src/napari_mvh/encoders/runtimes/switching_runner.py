"""Running an encoder in PyTorch until its export is ready, so that the first use need not wait for that."""

from collections.abc import Callable

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.encoders.runtimes.exports import Export
from napari_mvh.encoders.runtimes.onnx_runner import ExportError, OnnxRunner
from napari_mvh.encoders.runtimes.torch_runner import TorchRunner
from napari_mvh.progress import Steps, finish


class SwitchingRunner:
    """An export is accepted only if its features equal PyTorch's, so it does not matter which of them gets a tile."""

    def __init__(self, meanwhile: TorchRunner, export: Export) -> None:
        """`export` has been started."""
        self._runner: TorchRunner | OnnxRunner = meanwhile
        self._export: Export | None = export
        self.failure: ExportError | None = None
        """Why it stays with PyTorch."""

    @property
    def is_exporting(self) -> bool:
        return self._export is not None

    def submit(self, tiles: Pixels) -> Callable[[], Floats]:
        if self._export is not None and self._export.has_ended:
            finish(self.switch())
        return self._runner.submit(tiles)

    def switch(self) -> Steps[None]:
        """Wait for the export, and use it from then on."""
        export, self._export = self._export, None
        if export is not None:
            try:
                self._runner = yield from export.finish()
            except ExportError as error:
                self.failure = error
