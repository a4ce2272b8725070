"""One line that says that a GPU goes unused, and unfolds to say why and what to do."""

from qtpy.QtWidgets import QWidget

from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.widgets.basic import Fold, Text, button, stack
from napari_mvh.workflows.unused_gpu import GpuWarning, find_gpu_warning


class GpuNotice(QWidget):
    """It belongs at the foot of a panel, where its late appearance moves the fewest controls."""

    def __init__(self) -> None:
        super().__init__()
        self._warning: GpuWarning | None = None
        self.text = Text(style="warning")
        self.dismiss_button = button("Do not show again", self._dismiss)
        stack(details := QWidget(), self.text, self.dismiss_button)
        self.fold = Fold("Analyses run on the CPU, not on the GPU", details)
        stack(self, self.fold)
        self.hide()
        self.calls = CallQueue(self)
        self.calls.submit(find_gpu_warning, self._present)

    def _present(self, warning: GpuWarning | None) -> None:
        self._warning = warning
        if warning is not None:
            self.text.say(str(warning.unused))
            self.show()

    def _dismiss(self) -> None:
        self.hide()
        if self._warning is not None:
            self.calls.submit(self._warning.dismiss)
