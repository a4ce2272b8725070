from napari_mvh.gui.background.job_view import JobView
from napari_mvh.progress import Progress


def test_the_bar_tells_the_time_passed_where_it_cannot_tell_a_share(qtbot):
    def work():
        yield Progress("Loading")
        yield Progress("Embedding", 1, 4)

    job, shown = JobView(), []
    qtbot.addWidget(job)
    job.reported.connect(lambda progress: shown.append((progress.stage, job.bar.text())))
    job.start(work, shown.append)
    qtbot.waitUntil(lambda: not job.busy)
    assert shown[1][1].endswith(" s so far")
    assert shown[2] == ("Embedding", "25%")
