"""The review panel's figures.

python -m benchmarks.review accuracy [--split valid]    teaching from twenty tiles a class
python -m benchmarks.review fluidity                    large annotation files in a real window; needs a display
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import shapely

from benchmarks.folders import WORK, data_folder, made_slide
from benchmarks.pcam_cohort import layouts
from benchmarks.speed.jobs import prepare_encoder, timed
from napari_mvh.regions.formats.geojson import write_geojson
from napari_mvh.regions.roi import Roi

SLIDES, SIDE, EXAMPLES, TEACHERS = 20, 28, 20, 10
DRAWING_SECONDS = 4


def teaching(split: str) -> None:
    """Each teacher is one training slide. The slides that are scored share no tile, and no patient, with it."""
    from benchmarks.pcam_features import embed_split
    from napari_mvh.metrics.classification import binary_auc
    from napari_mvh.models.card import read_card
    from napari_mvh.models.catalogue import find_model
    from napari_mvh.training.teaching import teach

    feature_spec = read_card(find_model("lymph-node")).feature_spec
    training, others = embed_split("train", feature_spec), embed_split(split, feature_spec)
    scored = [tiles for _, tiles in layouts(others.members, split, SLIDES)]
    truth, rng, aucs = np.array([tile.tumour for tiles in scored for tile in tiles]), np.random.default_rng(0), []
    for _, tiles in layouts(training.members, "train", 300):
        tumour = np.array([tile.tumour for tile in tiles])
        if tumour.sum() >= EXAMPLES and len(aucs) < TEACHERS:
            rows = {"normal": np.flatnonzero(~tumour), "tumour": np.flatnonzero(tumour)}
            model = teach(training.bag(tiles), {k: rng.choice(v, EXAMPLES, False) for k, v in rows.items()}, "normal")
            aucs.append(
                binary_auc(truth, np.concatenate([model.predict(others.bag(t)).tile_scores[:, 1] for t in scored]))
            )
    print(f"Tile AUC from {EXAMPLES} tiles a class: mean {np.mean(aucs):.3f}, {min(aucs):.3f} to {max(aucs):.3f}")


def many_polygons(path: Path) -> Path:
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 40, endpoint=False)
    rings = rng.uniform(80, 120, (5000, 40, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    centres = rng.uniform((15_000, 12_000), (65_000, 50_000), (5000, 1, 2))
    write_geojson(path, [Roi(outline, "cell") for outline in shapely.polygons(rings + centres)])
    return path


def fluidity(work: Path) -> None:
    from qtpy.QtWidgets import QApplication

    from benchmarks.speed.viewer import draw, window

    prepare_encoder()
    viewer = window()
    _, panel = viewer.window.add_plugin_dock_widget("napari-mvh", "Analyse a slide")
    camera = viewer.scene.camera

    def until_shown(action) -> tuple[float, float]:
        """Seconds until the window shows the outcome, and its longest stall on the way."""
        start, stalls = time.perf_counter(), [timed(action)[0]]
        while (
            panel.job.busy
            or panel.findings.exchange.job.busy
            or not (panel.findings.rois.settled and panel.maps.settled)
        ):
            stalls.append(timed(QApplication.processEvents)[0])
            time.sleep(0.001)
        stalls.append(timed(lambda: draw(viewer))[0])
        return time.perf_counter() - start, max(stalls)

    def pan() -> None:
        camera.center = np.add(camera.center, (0, 0, 100 / camera.zoom))

    camelyon = data_folder() / "annotations/asap/camelyon16-tumor_085.xml"
    for file in (camelyon, many_polygons(work / "5000.geojson")):
        os.environ["NAPARI_MVH_HOME"] = str(work / file.stem)
        until_shown(lambda: panel.open(made_slide("big")))
        seconds, stall = until_shown(lambda file=file: panel.open(file))
        actions = {
            "pan": pan,
            "next": lambda: panel.findings.step(1),
            "reject": lambda: panel.findings.set_state("rejected"),
        }
        actions |= {"undo": panel.current.undo}
        stalls = {name: np.median([until_shown(action)[1] for _ in range(5)]) for name, action in actions.items()}
        rest = ", ".join(f"{name} {stall:.2f}" for name, stall in stalls.items())
        print(f"{file.name}: shown in {seconds:.1f} s; longest stalls in s: import {stall:.2f}, {rest}", flush=True)

    os.environ["NAPARI_MVH_HOME"] = str(work / "teaching")
    until_shown(lambda: panel.open(made_slide("big")))
    until_shown(panel.analyse_button.click)
    examples = {"normal": 30_000, "tumour": 40_000}
    panel.current.change(
        [], [Roi(shapely.box(x, 30_000, x + 1860, 31_500), name, state="accepted") for name, x in examples.items()]
    )
    until_shown(panel.teach.draw_button.click)
    times = []
    for _ in range(4):
        time.sleep(DRAWING_SECONDS)
        times.append(until_shown(panel.teach.learn_button.click)[0])
    assert panel.analysis.card.method.method == "mean", panel.job.error.text()
    print(f"Learn, on {panel.analysis.tiles_total} tiles: {times[0]:.1f} s at first, then {np.median(times[1:]):.1f} s")
    panel.current.wait_until_saved()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["accuracy", "fluidity"])
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    arguments = parser.parse_args()
    os.environ["NAPARI_MVH_CACHE"] = str(WORK / "review/cache")
    if arguments.job == "accuracy":
        teaching(arguments.split)
        return
    with tempfile.TemporaryDirectory() as work:
        fluidity(Path(work))


if __name__ == "__main__":
    main()
