"""Rebuild the `colorectal` model, as a user would train it from class outlines. About five minutes."""

from pathlib import Path

from benchmarks.colorectal_slides import FOLDER, train_with_each_slide_held_out
from napari_mvh.cohorts.seen import SeenPatients
from napari_mvh.models.model import Model

OUT = Path(__file__).parents[1] / "src/napari_mvh/bundled/colorectal.mvh"


def main() -> None:
    metrics = train_with_each_slide_held_out()
    model = Model.load(FOLDER / "model" / "model.mvh")
    model.describe(
        name="colorectal",
        purpose="Maps tumour, stroma, lymphocytes, mucosa, debris and fat in H&E sections of colorectal cancer.",
        validation=(
            f"On real tiles of held-out slides: balanced accuracy {metrics['balanced_accuracy']:.2f}, "
            f"tumour AUC {metrics['by_class']['tumor']['auc']:.3f}. "
            "From eight slides of one lab; its outlines, areas and ratio are untested on whole slides."
        ),
        seen=SeenPatients(),
    )
    model.save(OUT)
    print(model.card.validation)


if __name__ == "__main__":
    main()
