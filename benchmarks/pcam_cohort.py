"""Build a fixed lymph-node cohort out of real PatchCamelyon tiles.

Each slide is an oval of normal tiles on glass; every second one also holds one or two
small lesions of tumour tiles (about 1-15% of the tissue). The tiles and their labels are real,
the slides are mosaics. The same split and count always give the same cohort.

    python -m benchmarks.pcam_cohort slides test 20 OUT    pyramids, labels.csv and truth/*.geojson
    python -m benchmarks.pcam_cohort layout train 300 OUT  layout.json only: embed each tile once, compose bags

The benchmark cohort is train 300, valid 100, test 200. Slides of one split reuse its tiles, so never
cross-validate within a split. A large slide holds every normal tile of its split several times, so large
normal slides are much alike. Lesions lie near the middle: a model must not learn that.
"""

import argparse
import csv
import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from PIL import Image

from benchmarks.folders import data_folder

TILE_PX = 96
MPP = 0.972
GLASS = 242


class Tile(NamedTuple):
    row: int
    column: int
    member: str  # path inside the split's zip
    tumour: bool


def layouts(members: list[str], split: str, count: int, side: int = 28) -> Iterator[tuple[str, list[Tile]]]:
    """Yield each slide's name and tiles, in raster order."""
    pools = [sorted(m for m in members if m.startswith(f"{label}/")) for label in (0, 1)]
    rows, columns = np.mgrid[:side, :side]
    middle = (side - 1) / 2
    for index in range(count):
        rng = np.random.default_rng([zlib.crc32(split.encode()), index])
        height, width = rng.uniform(0.36, 0.46, 2) * side
        tissue = ((rows - middle) / height) ** 2 + ((columns - middle) / width) ** 2 < 1
        lesion = np.zeros_like(tissue)
        for _ in range(index % 2 * rng.integers(1, 3)):
            row, column = middle + rng.uniform(-0.55, 0.55, 2) * (height, width)
            lesion |= np.hypot(rows - row, columns - column) < rng.uniform(1.3, 3.2)
        tiles = []
        for tumour, mask in enumerate((tissue & ~lesion, tissue & lesion)):
            pool, wanted = pools[tumour], int(mask.sum())
            drawn = rng.choice(len(pool), wanted, replace=wanted > len(pool))
            places = zip(np.argwhere(mask), drawn, strict=True)
            tiles += [Tile(int(r), int(c), pool[i], bool(tumour)) for (r, c), i in places]
        yield f"{split}_{index:03}", sorted(tiles)


def write_slide(path: Path, tiles: list[Tile], archive: zipfile.ZipFile, side: int) -> None:
    image = Image.new("RGB", (side * TILE_PX,) * 2, (GLASS,) * 3)
    for tile in tiles:
        image.paste(Image.open(archive.open(tile.member)), (tile.column * TILE_PX, tile.row * TILE_PX))
    description = f"Aperio Image Library v12.0.0\r\nPatchCamelyon mosaic|AppMag = 10|MPP = {MPP}"
    options = {"description": description, "metadata": None, "compression": "jpeg", "compressionargs": {"level": 95}}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(np.asarray(image), tile=(256, 256), **options)
        tiff.write(np.asarray(image.reduce(16)), **options)
        tiff.write(np.asarray(image.reduce(4)), tile=(256, 256), **options)


def truth(tiles: list[Tile]) -> dict[str, object]:
    """One square per tumour tile, as QuPath GeoJSON."""
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
    properties = {"objectType": "annotation", "classification": {"name": "tumour", "color": [200, 0, 0]}}
    rings = [((corners + np.array([tile.column, tile.row])) * TILE_PX).tolist() for tile in tiles if tile.tumour]
    features = [
        {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": properties}
        for ring in rings
    ]
    return {"type": "FeatureCollection", "features": features}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["slides", "layout"])
    parser.add_argument("split")
    parser.add_argument("count", type=int)
    parser.add_argument("out", type=Path)
    parser.add_argument("--side", type=int, default=28, help="slide width in tiles")
    parser.add_argument("--tiles", type=Path, help="folder of zips")
    args = parser.parse_args()

    archive = zipfile.ZipFile((args.tiles or data_folder() / "pcam") / f"{args.split}.zip")
    cohort = dict(layouts(archive.namelist(), args.split, args.count, args.side))
    args.out.mkdir(parents=True, exist_ok=True)
    if args.what == "layout":
        plain = {name: [tile._asdict() for tile in tiles] for name, tiles in cohort.items()}
        (args.out / "layout.json").write_text(json.dumps(plain))
        return
    (args.out / "truth").mkdir(exist_ok=True)
    with (args.out / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["slide_id", "label"])
        for name, tiles in cohort.items():
            write_slide(args.out / f"{name}.svs", tiles, archive, args.side)
            (args.out / "truth" / f"{name}.geojson").write_text(json.dumps(truth(tiles)))
            table.writerow([name, "tumour" if any(tile.tumour for tile in tiles) else "normal"])


if __name__ == "__main__":
    main()
