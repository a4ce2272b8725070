"""What `--fast` loses against the full `lymph-node`, on whole real sections and on deposits set into one.

python -m benchmarks.screening
"""

import os
from pathlib import Path

import numpy as np
import shapely

import napari_mvh
from benchmarks import planting, whole_nodes
from benchmarks.atlas import Piece
from napari_mvh.results.wording import headline


def compare(title: str, slide: Path, deposits: list[shapely.Geometry] | None = None) -> None:
    full, fast = (napari_mvh.analyse(slide, fast=each) for each in (False, True))
    if deposits is None:
        kept = f"{sum(whole_nodes.outlined(fast).intersects(roi.outline) for roi in full.rois())} of {len(full.rois())}"
    else:
        by_full, by_fast = (np.array(whole_nodes.found_in(each, deposits)) for each in (full, fast))
        kept = f"{(by_full & by_fast).sum()} of {by_full.sum()}"
    print(
        f"{title}: {fast.tiles_skipped / fast.tiles_total:.0%} of the tiles skipped, {kept} findings kept, "
        f"{len(fast.nodes)} of {len(full.nodes)} nodes; '{headline(fast)}' against '{headline(full)}'",
        flush=True,
    )


def main() -> None:
    os.environ["NAPARI_MVH_CACHE"] = str(whole_nodes.FOLDER / "cache")
    whole_nodes.FOLDER.mkdir(parents=True, exist_ok=True)
    for name in ("benign", "macrometastasis", "occult-he"):
        compare(name, Piece.named(name).path)
    donors = planting.crop_donors("held out")
    for diameter_um in whole_nodes.DEPOSITS_UM:
        compare(
            f"Deposits of {diameter_um} µm", *whole_nodes.with_deposits(Piece.named("occult-he"), donors, diameter_um)
        )


if __name__ == "__main__":
    main()
