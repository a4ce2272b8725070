"""Screens that cannot draw as napari needs. Mesa's own settings stand in for a poor driver."""

import os
import sys

import pytest
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

from napari_mvh.cli import desktop
from napari_mvh.failures import log_file
from napari_mvh.gui.availability import describe_qt
from tests.helpers import run_cli

on_mesa = pytest.mark.skipif(sys.platform != "linux", reason="It needs Mesa's settings and Qt's own dialog.")


@on_mesa
def test_indirect_rendering_falls_back_to_software(monkeypatch):
    monkeypatch.setenv("LIBGL_ALWAYS_INDIRECT", "1")
    monkeypatch.setenv("QT_XCB_GL_INTEGRATION", "xcb_glx")
    assert "drawn in software" in describe_qt()


@on_mesa
@pytest.mark.slow
def test_an_old_opengl_is_named_instead_of_opening_a_window(monkeypatch, capsys):
    monkeypatch.setenv("MESA_GL_VERSION_OVERRIDE", "1.4")
    assert run_cli("view") == 1
    assert "cannot draw with OpenGL 2.1" in capsys.readouterr().err
    assert "OpenGL 1.4" in log_file().read_text()


@on_mesa
def test_without_a_console_a_failure_is_a_dialog(qapp, monkeypatch, tmp_path):
    said = []

    def read_and_close():
        said.append(QApplication.activeModalWidget().text())
        QApplication.activeModalWidget().accept()

    monkeypatch.setattr(os, "environ", os.environ.copy())
    for name, value in {"argv": ["window", str(tmp_path / "<b>gone.svs")], "stdout": None, "stderr": None}.items():
        monkeypatch.setattr(sys, name, value)
    QTimer.singleShot(0, read_and_close)
    with pytest.raises(SystemExit, match="1"):
        desktop.main()
    sys.stderr.close()
    assert "<b>gone.svs" in said[0]
    assert "<b>gone.svs" in log_file().with_name("window-output.log").read_text()
