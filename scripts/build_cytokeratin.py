"""Write the bundled `cytokeratin` model. It has no weights, so its file holds only its card."""

from pathlib import Path

from safetensors.numpy import save

from napari_mvh.models.card import COLOUR_DECONVOLUTION, ModelCard
from napari_mvh.models.catalogue import CYTOKERATIN_MODEL
from napari_mvh.models.digest import METADATA_KEY, model_digest
from napari_mvh.models.size_rules import AXILLA
from napari_mvh.models.tasks.calibration import Calibration, DecisionRule

OUT = Path(__file__).parents[1] / f"src/napari_mvh/bundled/{CYTOKERATIN_MODEL}.mvh"
REVISION = 1
"""Raise this with any change to what the code finds, so that stored results are known to be an earlier model's."""


def content_of(card: ModelCard) -> bytes:
    return save({}, {METADATA_KEY: card.model_dump_json(exclude={"seen"})})


def main() -> None:
    card = ModelCard(
        name=CYTOKERATIN_MODEL,
        purpose="Finds brown or red cells in lymph nodes that are stained for cytokeratin.",
        validation=(
            "Not validated: its rules were set on one real node and on simulated ink, and no pathologist has checked "
            "them. It cannot tell cytokeratin from another marker, or tumour from benign epithelium."
        ),
        classes=("normal", "tumour"),
        negative="normal",
        kind="detection",
        feature_width=1,
        identity=None,
        method={"method": COLOUR_DECONVOLUTION, "revision": REVISION},
        calibrations=(Calibration(scale=1, bias=(0, 0)),),
        # The verdict is uncertain if the best finding only just misses the threshold, or is a single small cell.
        rule=DecisionRule(class_shares=(0.5, 0.5), plausible_from=(0.2, 0.44)),
        roi_threshold=0.5,
        size_rules=AXILLA,
    )
    OUT.write_bytes(content_of(card.model_copy(update={"digest": model_digest(content_of(card))})))


if __name__ == "__main__":
    main()
