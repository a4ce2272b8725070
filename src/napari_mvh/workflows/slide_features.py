"""A slide's tissue tiles and their features, as far as they are known."""

from contextlib import closing

import numpy as np

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.cohorts.bag import Bag, Layout
from napari_mvh.cohorts.feature_cache import CachedTile, FeatureCache
from napari_mvh.cohorts.recipe import Execution, Identity, Recipe
from napari_mvh.encoders.devices import choose_device, describe_device
from napari_mvh.encoders.encoder import Encoder, load_encoder
from napari_mvh.encoders.weights import obtain
from napari_mvh.progress import Progress, Task
from napari_mvh.results.settings import EmbeddingSettings
from napari_mvh.slides.discovery import fingerprint
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.slide import Slide
from napari_mvh.slides.tiles import supply_tiles
from napari_mvh.slides.tissue import TissueMap, find_tissue

_LARGE_LOSS = 0.25
_MAX_ENLARGEMENT = 1.5


class SlideFeatures:
    """Rows are the tiles with enough tissue, in raster order. A tile is *seen* once it is embedded or found flat."""

    def __init__(self, slide: Slide, tissue: TissueMap, identity: Identity, settings: EmbeddingSettings) -> None:
        self.slide, self.tissue, self.settings = slide, tissue, settings
        self.device = choose_device(settings.device)
        self.recipe = Recipe(identity=identity, execution=Execution(decoder=slide.reader))
        self.cells = tissue.tiles(settings.min_tissue_share)
        self.seen: Mask = np.zeros(len(self.cells), bool)
        self.embedded: Mask = np.zeros(len(self.cells), bool)
        self.features: Floats = np.empty((len(self.cells), 0), np.float32)
        self._encoder: Encoder | None = None
        self._cache = FeatureCache(fingerprint(slide.path), slide.require_pixel_size(), self.recipe)
        self._cached = self._cache.load()

    def close(self) -> None:
        self._cache.close()

    def take_cached(self, rows: Integers) -> None:
        for row, (x, y) in zip(rows.tolist(), self.cells[rows].tolist(), strict=True):
            tile = self._cached.pop((x, y), None)
            if tile is not None and (tile.features is not None or tile.std < self.settings.min_std):
                self._record(row, tile)

    def embed(self, rows: Integers, total: int | None = None) -> Task[None]:
        """See these rows, from the cache where possible. Progress counts all seen tiles, out of `total`."""
        self.take_cached(rows)
        rows = rows[~self.seen[rows]]
        if not len(rows):
            return
        encoder = self._encoder or (yield from self._load_encoder())
        stage, tile_px = f"Embedding tiles on the {describe_device(self.device)}", self.recipe.identity.tile_px
        remaining = iter(rows.tolist())
        with closing(
            supply_tiles(self.slide, self.tissue.grid, self.cells[rows], tile_px, encoder.batch_size)
        ) as supply:
            for batch in supply:
                textured = batch.stds >= self.settings.min_std
                vectors = iter(encoder.embed(batch.pixels[textured]) if textured.any() else ())
                tiles = [CachedTile(s, next(vectors) if t else None) for s, t in zip(batch.stds, textured, strict=True)]
                self._cache.store(zip(map(tuple, batch.cells.tolist()), tiles, strict=True))
                for tile in tiles:
                    self._record(next(remaining), tile)
                yield Progress(stage, int(self.seen.sum()), total or len(self.cells))

    def embed_all(self) -> Task[None]:
        return self.embed(np.flatnonzero(~self.seen))

    def coords(self, rows: Mask) -> Integers:
        return self.cells[rows] * (self.tissue.grid.tile_width, self.tissue.grid.tile_height)

    def bag(self) -> Bag:
        slide, grid = self.slide, self.tissue.grid
        layout = Layout(
            self.coords(self.embedded),
            (grid.tile_width, grid.tile_height),
            slide.require_pixel_size(),
            (slide.width, slide.height),
            slide.bounds_origin,
        )
        return Bag(self.features if self.embedded.all() else self.features[self.embedded], layout, self.recipe)

    def warnings(self) -> list[str]:
        found = [self._cache.problem] if self._cache.problem else []
        flat, ink, tissue = int((self.seen & ~self.embedded).sum()), self.tissue.ink.sum(), self.tissue.tissue.sum()
        if flat > _LARGE_LOSS * self.seen.sum():
            found.append(f"{flat} of {self.seen.sum()} tiles were left out as featureless. Is the scan out of focus?")
        if ink > _LARGE_LOSS * (ink + tissue):
            found.append(f"{ink / (ink + tissue):.0%} of the coloured area was left out as pen ink.")
        scanned, wanted = self.slide.require_pixel_size().x_um, self.recipe.identity.tile_mpp
        if scanned > _MAX_ENLARGEMENT * wanted:
            found.append(f"The slide has {scanned:.3g} µm pixels, coarser than the {wanted:.3g} µm that tiles need.")
        return found

    def _record(self, row: int, tile: CachedTile) -> None:
        self.seen[row] = True
        if tile.features is not None and tile.std >= self.settings.min_std:
            if not self.features.shape[1]:
                self.features = np.empty((len(self.cells), len(tile.features)), np.float32)
            self.features[row], self.embedded[row] = tile.features, True

    def _load_encoder(self) -> Task[Encoder]:
        identity = self.recipe.identity
        folder = yield from obtain(str(self.settings.encoder_folder or identity.encoder))
        yield Progress("Loading the encoder")
        self._encoder = load_encoder(folder, identity, self.device)
        return self._encoder


def survey(slide: Slide, identity: Identity, settings: EmbeddingSettings) -> Task[SlideFeatures]:
    """Find the slide's tissue tiles. Nothing is embedded yet."""
    tissue = yield from find_tissue(slide, TileGrid.covering(slide, identity.tile_um), remove_ink=settings.remove_ink)
    return SlideFeatures(slide, tissue, identity, settings)
