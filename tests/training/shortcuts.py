"""Ways to save time in tests that are about something else."""

from contextlib import contextmanager

import pytest

from napari_mvh.results.reports import evaluation_report


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    """Leave the charts out of reports, since drawing them takes longer than a small training.

    It applies to the tests of each module that imports it, but not to their module-scoped fixtures.
    """
    monkeypatch.setattr(evaluation_report, "_charts", lambda _: ())
    monkeypatch.setattr(evaluation_report, "write_charts", lambda *_: [])


@contextmanager
def in_a_thread(job_view):
    """Run a panel's jobs on a thread of this process, which has imported torch already."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job_view, "start_in_child", job_view.start)
        yield
