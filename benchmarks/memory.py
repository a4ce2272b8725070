"""Peak memory of one large job, in a process of its own. Linux only.

python -m benchmarks.memory slide      analyse an 80,640 x 61,440 slide with an empty cache
python -m benchmarks.memory viewer     the same in napari, which needs a display
python -m benchmarks.memory snuffy     score bags of 10,000 and 100,000 x 1,024 features; also mvh-snuffy
"""

import argparse
import os
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.folders import made_slide
from benchmarks.speed.jobs import peak_gb

FEATURE_WIDTH = 1024


def analyse_slide() -> None:
    import napari_mvh

    print(napari_mvh.analyse(made_slide("big")).tiles_analysed, "tiles")


def analyse_in_viewer() -> None:
    import napari
    from qtpy.QtCore import QEventLoop

    viewer = napari.Viewer()
    _, panel = viewer.window.add_plugin_dock_widget("napari-mvh", "Analyse a slide")
    panel.slides.open(made_slide("big"))
    panel.analyse_button.click()
    waiting = QEventLoop()
    panel.job.busy_changed.connect(waiting.quit)
    waiting.exec()
    print(panel.analysis.status, panel.analysis.tiles_analysed, "tiles")
    for child in psutil.Process().children():
        peak_kb = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text())[1]
        print(f"its child process: {int(peak_kb) * 1024 / 1e9:.2f} GB")
    viewer.close()


def score_bags(method: str, device: str = "cpu") -> None:
    """The weights are random, which costs the same as trained ones."""
    from napari_mvh.features.bag import Bag, Layout
    from napari_mvh.models.aggregator import Problem
    from napari_mvh.models.card import ModelCard
    from napari_mvh.models.model import Model
    from napari_mvh.models.network import SlideNetwork
    from napari_mvh.models.registry import method_class
    from napari_mvh.models.tasks.calibration import Calibration, DecisionRule

    # Snuffy costs most on the features at their full width, as its paper has them.
    settings = {"projected_width": 0} if method == "snuffy" else {}
    chosen = method_class(method)(**settings)
    card = ModelCard(
        **dict.fromkeys(("name", "purpose", "validation"), "untrained"),
        classes=("normal", "tumour"),
        negative="normal",
        feature_width=FEATURE_WIDTH,
        feature_spec=None,
        method=chosen,
        calibrations=[Calibration(scale=1, bias=(0, 0))],
        rule=DecisionRule(class_shares=(0.5, 0.5), plausible_from=(0.5, 0.5)),
    )
    model, seconds = Model(card, [SlideNetwork(chosen, Problem(card.task, FEATURE_WIDTH)).to(device)]), {}
    model.networks[0].tile_classifier.context[1] = 1  # so that neighbours are looked up, as in a trained detector
    for count in (10_000, 100_000):
        features = np.random.default_rng(0).standard_normal((count, FEATURE_WIDTH), np.float32)
        bag = Bag(features, Layout(np.c_[np.arange(count) % 400, np.arange(count) // 400], (1, 1)))
        times = []
        for _ in range(3):
            start = time.perf_counter()
            model.predict(bag)
            times.append(time.perf_counter() - start)
        seconds[count] = round(float(np.median(times)), 3)
    print("median seconds", seconds, f"ratio {seconds[100_000] / seconds[10_000]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["slide", "viewer", "snuffy", "mvh-snuffy"])
    job = parser.parse_args().job
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NAPARI_MVH_CACHE"] = cache
        {"slide": analyse_slide, "viewer": analyse_in_viewer}.get(job, lambda: score_bags(job))()
    print(f"{job}: peak {peak_gb():.2f} GB")


if __name__ == "__main__":
    main()
