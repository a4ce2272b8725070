"""Samples the tiles that an encoder is adapted on. They stay on disk, since a cohort's would not fit in memory."""

import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from napari_mvh.arrays import Pixels
from napari_mvh.errors import SlideError
from napari_mvh.features.recipe import FeatureSpec
from napari_mvh.files import digest_of, replacing
from napari_mvh.progress import Notice, Progress, Steps, within
from napari_mvh.results.settings import EmbeddingSettings
from napari_mvh.slides.chunks import resize
from napari_mvh.slides.files.keys import checksum
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.slide import Slide
from napari_mvh.slides.tiles import read_batch
from napari_mvh.slides.tissue.finder import TissueSettings, find_tissue
from napari_mvh.workflows.adapt.adaptation_inputs import Material
from napari_mvh.workflows.extraction.scale import pixel_size_for
from napari_mvh.workflows.extraction.slide_colours import NOT_NORMALISED, recolouring_for


@dataclass
class TileSample:
    tile_px: int
    places: list[tuple[Path, int | None]] = field(default_factory=list)
    """Each tile is either a picture, or a row in the file of a slide's sampled tiles."""

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> Pixels:
        path, row = self.places[index]
        return _read_picture(path, self.tile_px) if row is None else np.array(np.load(path, mmap_mode="r")[row])

    def digest(self) -> str:
        files = sorted({path for path, _ in self.places})
        return digest_of([(path.name, path.stat().st_size) for path in files])


def sample_tiles(
    material: Material, feature_spec: FeatureSpec, settings: EmbeddingSettings, count: int, seed: int, folder: Path
) -> Steps[TileSample]:
    """Draw tiles from the inputs into `folder`.

    An input that cannot be read is reported and left out. A slide that is already in `folder` is not read again.
    """
    sample = TileSample(feature_spec.tile_px)
    for done, path in enumerate(material.pictures):
        try:
            _read_picture(path, feature_spec.tile_px)
            sample.places.append((path, None))
        except SlideError as error:
            yield Notice(f"Left out: {error}")
        yield Progress("Checking tiles", done, len(material.pictures))
    sampling = f"{feature_spec.tile_px} {feature_spec.tile_mpp} {feature_spec.stain} {count} {seed}"
    sampling += settings.model_dump_json(include=set(TissueSettings.model_fields))
    for number, (name, given) in enumerate(material.slides.items(), 1):
        path = given.path
        stage = f"Slide {number} of {len(material.slides)}"
        try:
            mpp = pixel_size_for(given, settings.mpp).for_slide(path)
            with open_slide(path, mpp) as slide:
                file = folder / f"{digest_of(checksum(path), mpp, sampling)}.npy"
                if not file.exists():
                    rng = np.random.default_rng([seed, zlib.crc32(name.encode(errors="replace"))])
                    tiles = yield from within(stage, _draw(slide, feature_spec, settings, count, rng))
                    with replacing(file) as temporary, temporary.open("wb") as stream:
                        np.save(stream, tiles)
        except SlideError as error:
            yield Notice(f"Left out: {error}")
            continue
        sample.places += [(file, row) for row in range(len(np.load(file, mmap_mode="r")))]
    return sample


def _draw(
    slide: Slide, feature_spec: FeatureSpec, settings: EmbeddingSettings, count: int, rng: np.random.Generator
) -> Steps[Pixels]:
    tissue = yield from find_tissue(
        slide, TileGrid.covering(slide, feature_spec.tile_um), remove_ink=settings.remove_ink
    )
    recolour = yield from recolouring_for(slide, feature_spec)
    if recolour is None and feature_spec.stain != "none":
        yield Notice(f"{slide.path.name}: {NOT_NORMALISED}")
    tiles: list[Pixels] = []
    for cell in rng.permutation(tissue.tiles(settings.min_tissue_share)):
        yield Progress("Sampling tiles", len(tiles), count)
        batch = read_batch(slide, tissue.grid, cell[None], feature_spec.tile_px, recolour)
        tiles += list(batch.pixels[(batch.stds >= settings.min_std) & ~batch.unreadable])
        if len(tiles) == count:
            break
    if not tiles:
        raise SlideError("has no tissue tiles. Check the pixel size.", slide.path)
    return np.stack(tiles)


def _read_picture(path: Path, tile_px: int) -> Pixels:
    """Read a picture's central square. Transparent areas become white, like glass."""
    try:
        with Image.open(path) as picture:
            if picture.mode.startswith(("I", "F")):
                raise ValueError("it has one channel of more than 8 bits")
            on_glass = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    except (OSError, ValueError, SyntaxError) as error:
        raise SlideError(f"cannot be read as a tile ({error}).", path) from error
    square = ImageOps.fit(on_glass.convert("RGB"), (min(on_glass.size),) * 2, Image.Resampling.NEAREST)
    return resize(np.array(square), tile_px, tile_px)
