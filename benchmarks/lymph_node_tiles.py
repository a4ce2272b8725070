"""The shipped `lymph-node` model on single PatchCamelyon tiles: its AUC, also in another lab's colours.

    python -m benchmarks.lymph_node_tiles [--split valid] [--model FILE]

The test tiles take the colours of the carcinoma slide. The validation tiles take those of the skin slide, so that
nothing is ever chosen with the carcinoma slide in view.
"""

import argparse

import numpy as np
from skimage.color import lab2rgb, rgb2lab

from benchmarks.folders import data_folder
from benchmarks.pcam_features import AS_THEY_ARE, Variant, embed_split
from napari_mvh.metrics.classification import binary_auc
from napari_mvh.models.catalogue import find_model
from napari_mvh.models.model import Model
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.readers.source import Box

COLOURS_FROM = {"test": "tcga-jpeg2000-no-mpp.svs", "valid": "cmu-1-small-region.svs"}
GLASS_LIGHTNESS = 80


def slide_colours(name: str) -> np.ndarray:
    """Its tissue's pixels in CIELAB."""
    with open_slide(data_folder() / "slides" / name, 0.5) as slide:
        lab = rgb2lab(slide.read(Box(0, 0, slide.width, slide.height), slide.width // 2, slide.height // 2))
    return lab[lab[..., 0] < GLASS_LIGHTNESS]


def reinhard_variants(split: str) -> list[Variant]:
    """Written apart from the product's own normalisation, which training uses."""
    target = slide_colours(COLOURS_FROM[split])

    def mapped(lab: np.ndarray, source: np.ndarray) -> np.ndarray:
        moved = (lab - source.mean(0)) / source.std(0).clip(1e-3) * target_std + target_mean
        return (255 * lab2rgb(moved)).round().astype(np.uint8)

    def together(tiles: np.ndarray) -> np.ndarray:
        source = rgb2lab(tiles[:, ::12, ::12])
        source = source[source[..., 0] < GLASS_LIGHTNESS][::10]
        return np.stack([mapped(rgb2lab(tile), source) for tile in tiles])

    def singly(tiles: np.ndarray) -> np.ndarray:
        return np.stack([mapped(lab, lab.reshape(-1, 3)) for lab in map(rgb2lab, tiles)])

    target_mean, target_std = target.mean(0), target.std(0)
    return [Variant("reinhard-together", together), Variant("reinhard-singly", singly)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--model", default="lymph-node")
    args = parser.parse_args()
    model = Model.load(find_model(args.model))
    identity = model.card.identity
    for variant in (AS_THEY_ARE, *reinhard_variants(args.split)):
        tiles = embed_split(args.split, identity, variant)
        name = "as they are" if variant is AS_THEY_ARE else variant.name
        print(f"{name}\ttile AUC {binary_auc(tiles.tumour, model.own_evidence(tiles.features)):.4f}", flush=True)


if __name__ == "__main__":
    main()
