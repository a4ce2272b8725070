"""Rebuild the `phantom` model and the sample slide. About seven minutes on one core."""

import shutil
import tempfile
from pathlib import Path

import napari_mvh
from napari_mvh.cohorts.seen import SeenPatients
from napari_mvh.files import write_csv
from napari_mvh.models.model import Model
from napari_mvh.regions.formats.geojson import write_geojson
from napari_mvh.regions.roi import Roi
from napari_mvh.slides.phantom import draw_phantom, write_pyramid
from napari_mvh.workflows.samples import phantom_sample

ROOT = Path(__file__).parents[1]
PARTS = ["train"] * 40 + ["val"] * 20 + ["test"] * 20
FIRST_SEED = 1000
SIZES = [(2048, 1536), (3072, 2048), (1536, 2560)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work, rows = Path(folder), []
        for index, part in enumerate(PARTS):
            name, nests = f"phantom-{index:02}", index % 2 * (1 + index // 2 % 4)
            phantom = draw_phantom(FIRST_SEED + index, *SIZES[index % 3], nests, fill=index % 5 == 0)
            write_pyramid(work / "slides" / f"{name}.tif", phantom.pixels)
            write_geojson(work / "truth" / f"{name}.geojson", [Roi(nest, "tumour") for nest in phantom.nests])
            rows.append([name, "tumour" if nests else "normal", part])
        write_csv(work / "labels.csv", ["slide", "label", "part"], rows)
        recipe = {"encoder": "timm/resnet18.a1_in1k", "layer": 3, "tile_px": 64, "tile_mpp": 0.5}
        napari_mvh.embed(work / "slides", work / "features", **recipe)
        design = {"split": "part", "annotations": work / "truth", "name": "phantom"}
        metrics = napari_mvh.train(work / "features", work / "labels.csv", work / "model", depth=2, **design)
        model = Model.load(work / "model" / "model.mvh")
    description = {
        "purpose": "Finds the tumour nests in this project's synthetic slides. It knows nothing of real tissue.",
        "validation": f"Slide AUC {metrics['auc']:.2f} on {metrics['slides']} other synthetic slides.",
        "seen": SeenPatients(),
    }
    model.card = model.card.model_copy(update=description)
    model.save(ROOT / "src/napari_mvh/bundled/phantom.mvh")
    print({name: metrics[name] for name in ("auc", "accuracy", "tile_auc", "froc")}, model.card.rule)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(phantom_sample(Path(folder)).parent, ROOT / "sample_data", dirs_exist_ok=True)


if __name__ == "__main__":
    main()
