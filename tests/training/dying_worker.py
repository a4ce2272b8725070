"""A fold whose worker dies. Workers import this module, so it imports little."""

import os
import time

from napari_mvh.progress import Progress
from napari_mvh.workflows.study.train.folds import train_fold


def train_fold_or_die(main_process, marker, fit, *rest):
    """The main process waits with fold 1, so that the other worker trains fold 2 and then dies on taking fold 3."""
    if os.getpid() != main_process and fit.name == "Fold 3 of 3":
        marker.touch()
        os._exit(1)
    deadline = time.monotonic() + 60
    while os.getpid() == main_process and not marker.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
        yield Progress("Waiting for the other worker")
    return (yield from train_fold(fit, *rest))
