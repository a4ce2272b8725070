"""Running an encoder in PyTorch until its export is ready, so that the first use need not wait for that."""

from collections.abc import Callable

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.encoders.runtimes.exports import Export
from napari_mvh.encoders.runtimes.onnx_runner import ExportError, OnnxRunner
from napari_mvh.encoders.runtimes.torch_runner import TorchRunner
from napari_mvh.progress import Steps, finish

TILES_BEFORE_EXPORTING = 256
"""So that the first heatmap has the cores to itself, and a small slide is done without an export."""


class SwitchingRunner:
    """An export is accepted only if its features equal PyTorch's, so it does not matter which of them gets a tile."""

    def __init__(self, meanwhile: TorchRunner, export: Export) -> None:
        self._runner: TorchRunner | OnnxRunner = meanwhile
        self._export: Export | None = export
        self._tiles = 0
        self.failure: ExportError | None = None
        """Why it stays with PyTorch."""

    @property
    def is_settled(self) -> bool:
        return self._export is None

    def submit(self, tiles: Pixels) -> Callable[[], Floats]:
        if self._export is not None and self._export.has_ended:
            finish(self.switch())
        elif self._export is not None and not self._export.is_started and self._tiles >= TILES_BEFORE_EXPORTING:
            try:
                self._export.start()
            except ExportError as error:
                self._export = None
                self.failure = error
        self._tiles += len(tiles)
        return self._runner.submit(tiles)

    def switch(self) -> Steps[None]:
        """Wait for the export if it is under way, and use it from then on."""
        if (export := self._export) is not None and export.is_started:
            self._export = None
            try:
                self._runner = yield from export.finish()
            except ExportError as error:
                self.failure = error
