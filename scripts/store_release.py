"""Keep what a release stores, and its public interface, for the tests of every later one.

Run it once for each release that adds a format, a name or a flag. It never replaces an earlier release's folder.
"""

import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import shapely

import napari_mvh
from napari_mvh.files import write_csv, write_json
from napari_mvh.regions.formats.geojson import write_geojson
from napari_mvh.regions.roi import Roi
from napari_mvh.results.composition import composition
from napari_mvh.results.review import Review
from napari_mvh.results.store.snapshot import save_snapshot
from napari_mvh.slides.phantom import draw_phantom, write_pyramid
from napari_mvh.slides.tissue.tissue_map import TissueEdits
from tests.stored.interface import adapted_features, public_interface, shipped_digests

OUT = Path(__file__).parents[1] / "tests/stored" / ".".join(version("napari-mvh").split(".")[:2])
RECIPE = {"encoder": "timm/resnet18.a1_in1k", "layer": 1, "tile_px": 64, "tile_mpp": 0.5, "runtime": "torch"}
SMALL = {"width": 8, "head_width": 8, "tile_hidden": 8, "experts": 2, "epochs": 2}


def main(work: Path) -> None:
    OUT.mkdir()
    rows = [[f"s{seed}", ["normal", "tumour"][seed % 2]] for seed in range(12)]
    for seed, (name, _) in enumerate(rows):
        nests = [(130, 130, 100), (400, 260, 100)] * (seed % 2)
        write_pyramid(work / "slides" / f"{name}.tif", draw_phantom(seed, 512, 384, nests, fill=True).pixels)
    write_csv(work / "labels.csv", ["slide", "label"], rows)
    napari_mvh.embed(work / "slides", work / "features", **RECIPE)
    napari_mvh.train(work / "features", work / "labels.csv", work / "model", folds=2, **SMALL)
    for source, name in (
        ("model/model.mvh", "model.mvh"),
        ("features/s1.h5", "phantom.h5"),
        ("slides/s1.tif", "phantom.tif"),
    ):
        (OUT / name).write_bytes((work / source).read_bytes())

    folder = OUT / "results/phantom"
    analysis = napari_mvh.analyse(OUT / "phantom.tif", OUT / "model.mvh", out=folder, grad_cam=True, runtime="torch")
    save_snapshot(replace(analysis, source=Path("/slides/phantom.tif")), folder / "analysis.npz")
    first, *others = analysis.rois()
    drawn = Roi(shapely.box(10, 300, 90, 380).difference(shapely.box(30, 320, 50, 340)), "nécrose", state="accepted")
    edits = TissueEdits(shapely.box(0, 0, 28, 28), shapely.box(480, 0, 512, 28))
    review = Review(
        tissue_edits=edits,
        finished=True,
        finished_on=analysis.key,
        slide_key=analysis.slide_key,
    ).with_threshold(analysis, 0.6)
    review.changing([first, *others], [replace(first, state="rejected"), drawn]).save(
        folder / "review.geojson", (0.5, 0.5), (0, 0)
    )

    options = {
        "objective": "dino",
        "bottleneck": 2,
        "epochs": 1,
        "tiles_per_slide": 4,
        "batch_size": 8,
        "prototypes": 64,
    }
    napari_mvh.adapt(work / "slides", OUT / "lab.adapter", tile_px=56, tile_mpp=1, **options)
    write_json(OUT / "adapted.json", adapted_features(OUT, work / "adapted")[0, :32].tolist(), indent=None)
    write_json(OUT / "interface.json", public_interface(), indent=0)
    write_json(OUT / "shipped.json", shipped_digests())
    store_tissue_map(work)


def store_tissue_map(work: Path) -> None:
    nest, rest = Roi(shapely.Point(130, 130).buffer(100), "nest"), Roi(shapely.box(0, 256, 256, 384), "rest")
    for name in ("s1", "s3", "s5"):
        write_geojson(work / "outlines" / f"{name}.geojson", [nest, rest])
    napari_mvh.train(work / "features", None, work / "map", annotations=work / "outlines")
    (OUT / "map.mvh").write_bytes((work / "map/model.mvh").read_bytes())
    analysis = napari_mvh.analyse(OUT / "phantom.tif", OUT / "map.mvh", runtime="torch")
    save_snapshot(replace(analysis, source=Path("/slides/phantom.tif")), OUT / "map.npz")
    write_json(OUT / "areas.json", composition(analysis).areas_mm2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
