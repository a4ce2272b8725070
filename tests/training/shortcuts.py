"""Ways to save time in tests that are about something else."""

from contextlib import contextmanager
from functools import partial

import pytest

from napari_mvh.results.reports import evaluation_report
from napari_mvh.results.settings import AnalysisSettings, EmbeddingSettings

ON_TORCH = {"runtime": "torch"}


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    """Leave the charts out of reports, since drawing them takes longer than a small training.

    It applies to the tests of each module that imports it, but not to their module-scoped fixtures.
    """
    monkeypatch.setattr(evaluation_report, "_charts", lambda _: ())
    monkeypatch.setattr(evaluation_report, "write_charts", lambda *_: [])


@pytest.fixture(autouse=True)
def no_export(monkeypatch):
    """Let the panels run an encoder on torch, since exporting one that is not shipped takes ten seconds."""
    monkeypatch.setattr("napari_mvh.gui.widgets.encoder_form.EmbeddingSettings", partial(EmbeddingSettings, **ON_TORCH))
    monkeypatch.setattr("napari_mvh.gui.analyse.controller.AnalysisSettings", partial(AnalysisSettings, **ON_TORCH))


def add_settings(form, **settings):
    """Let a panel's form give some settings that it has no fields for."""
    values = form.values
    form.values = lambda: values() | settings


@contextmanager
def in_a_thread(job_view):
    """Run a panel's jobs on a thread of this process, which has imported torch already."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job_view, "start_in_child", job_view.start)
        yield
