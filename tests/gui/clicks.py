from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QApplication, QCheckBox


def click(qtbot, widget):
    QApplication.processEvents()
    assert widget.isVisible()
    assert widget.isEnabled()
    place = QPoint(8, widget.height() // 2) if isinstance(widget, QCheckBox) else widget.rect().center()
    qtbot.mouseClick(widget, Qt.MouseButton.LeftButton, pos=place)


def wait_for(qtbot, job):
    qtbot.waitUntil(lambda: not job.busy, timeout=240_000)


def open_and_analyse(qtbot, panel, choose, path):
    choose(path)
    click(qtbot, panel.slides.open_button)
    click(qtbot, panel.analyse_button)
    wait_for(qtbot, panel.job)
