"""Real tissue laid on made-up glass, where the true outline of everything is known."""

import zipfile

import numpy as np
import tifffile
from PIL import Image

from napari_mvh import open_slide
from napari_mvh.progress import finish
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.tissue.finder import find_tissue
from tests.helpers import write_tiff

MPP = 0.972
GLASS = 243
SIDE = 1536
YS, XS = np.mgrid[:SIDE, :SIDE]
RADIUS = np.hypot(YS - SIDE / 2, XS - SIDE / 2)
SECTION = (YS // 512 == 1) & (XS // 512 == 1)
NOISE = np.random.default_rng(0).standard_normal((SIDE, SIDE, 3), np.float32)


def node(data):
    """512 px of lymph node, from edge to edge."""
    return tifffile.imread(data / "camelyon16/slides/10699.tif").astype(np.float32)


def restained(pixels, absorption):
    """The same optical density, shared out between red, green and blue as another stain would."""
    return GLASS * ((pixels.mean(2, keepdims=True) + 1) / 256) ** np.array(absorption)


def bare_glass():
    return GLASS + 3 * NOISE


def on_glass(tissue):
    pixels = bare_glass()
    pixels[512:1024, 512:1024] = tissue
    return pixels


def mosaic(data, kind, side=8):
    """Colorectal tiles of one class, at 0.495 µm a pixel."""
    with zipfile.ZipFile(data / "colorectal.zip") as archive:
        names = sorted(name for name in archive.namelist() if f"/{kind}/" in name and name.endswith(".jpg"))
        chosen = np.random.default_rng(0).choice(names, (side, side))
        return np.vstack([np.hstack([np.asarray(Image.open(archive.open(name))) for name in row]) for row in chosen])


def found_in(path, mpp=None, **options):
    with open_slide(path, mpp) as slide:
        return finish(find_tissue(slide, TileGrid.covering(slide, 112), **options))


def found_on(folder, pixels, mpp=MPP, **options):
    path = write_tiff(folder / "scene.tif", pixels.clip(0, 255).astype(np.uint8), mpp, compression="jpeg")
    return found_in(path, **options)


def by_pixel(found, cells, shape=(SIDE, SIDE)):
    """One of the map's masks at the slide's full resolution."""
    width, height = found.cell_size
    return cells[np.ix_((np.arange(shape[0]) / height).astype(int), (np.arange(shape[1]) / width).astype(int))]


def assert_outlines(found, truth):
    """Allows for about half a cell along the outline of a section of 0.5 mm."""
    tissue = by_pixel(found, found.tissue)
    assert tissue[truth].mean() > 0.95
    assert tissue[~truth].sum() < 0.1 * truth.sum()
