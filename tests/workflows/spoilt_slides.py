"""One real metastasis, and the ways in which labs and scanners spoil or store it."""

import io

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from tests.helpers import write_tiff
from tests.slides import vendor_files

MPP = 0.972
GLASS = 243
TILE = 96
PENS = {
    "green": (0.35, 0.8, 0.5),
    "blue": (0.35, 0.5, 0.9),
    "black": (0.1, 0.1, 0.1),
}
"""The share of the light that each ink passes, in R, G and B."""
DEPOSIT = np.s_[2 * TILE : 4 * TILE, 3 * TILE : 5 * TILE]
"""Where the metastasis lies in `node`. It is a ninth of the tissue."""
FRAGMENT = np.s_[4 * TILE : 6 * TILE, 2 * TILE : 4 * TILE]
AROUND_FRAGMENT = np.s_[3 * TILE : 7 * TILE, TILE : 5 * TILE]


def node(data, *, with_deposit=True):
    """Normal lymph node of 6 x 6 tiles. Its tiles repeat, so that few of them need embedding."""
    normal = tifffile.imread(data / "camelyon16/slides/10699.tif")
    pixels = np.tile(normal[: 2 * TILE, : 2 * TILE], (3, 3, 1))
    if with_deposit:
        pixels[DEPOSIT] = tifffile.imread(data / "camelyon16/slides/10072.tif")[280:472, 20:212]
    return pixels


def on_glass(tissue, left=2 * TILE, top=2 * TILE, after=2 * TILE):
    return np.pad(tissue, [(top, after), (left, after), (0, 0)], constant_values=GLASS)


def faded(pixels, share):
    """The same section with this share of its optical density left."""
    return np.rint(GLASS * (pixels.clip(1, GLASS) / GLASS) ** np.array(share)).astype(np.uint8)


def inked(pixels, tint, place=DEPOSIT):
    pixels = pixels.copy()
    pixels[place] = pixels[place] * np.array(tint)
    return pixels


def blurred(pixels, radius, place=DEPOSIT):
    pixels = pixels.copy()
    pixels[place] = cv2.GaussianBlur(pixels, (0, 0), radius)[place]
    return pixels


def noisy(pixels, grey_levels=3):
    """As a camera records it, which is after any blur or ink."""
    return (pixels + np.random.default_rng(0).normal(0, grey_levels, pixels.shape)).clip(0, 255).astype(np.uint8)


def with_fragment(data):
    """A normal node on glass, and the metastasis as a separate fragment at `FRAGMENT`."""
    pixels = on_glass(node(data, with_deposit=False), left=7 * TILE)
    pixels[FRAGMENT] = node(data)[DEPOSIT]
    return pixels


def as_ycbcr(pixels):
    return np.asarray(Image.fromarray(pixels).convert("YCbCr"))


def padded(pixels, side=256):
    return np.pad(pixels, [(0, -len(pixels) % side), (0, -pixels.shape[1] % side), (0, 0)], constant_values=GLASS)


def write_levels(path, pixels, change=np.asarray, factors=(4, 8)):
    """A pyramid in which each level states its own pixel size, and each reduced one is changed."""
    with tifffile.TiffWriter(path) as tiff:
        for factor in (1, *factors):
            level = change(np.asarray(Image.fromarray(pixels).reduce(factor))) if factor > 1 else pixels
            size = {"resolution": (1e4 / MPP / factor,) * 2, "resolutionunit": "CENTIMETER"}
            tiff.write(level, tile=(256, 256), subfiletype=int(factor > 1), metadata=None, **size)
    return path


def _write_encoded(path, pixels, encode, tags, **options):
    tiles = (encode(tile) for tile in vendor_files.tiles_of(pixels, 256).values())
    write_tiff(path, tiles, MPP, shape=pixels.shape, dtype="uint8", **options)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for name, value in tags.items():
            tiff.pages[0].tags[name].overwrite(value)
    return path


def _jpeg_called_rgb(path, pixels):
    def without_jfif(tile):
        Image.fromarray(tile).save(stream := io.BytesIO(), "JPEG", quality=92, subsampling="4:4:4")
        content = stream.getvalue()
        return content[:2] + content[4 + int.from_bytes(content[4:6]) :]

    options = {"compression": "jpeg", "photometric": "ycbcr", "subsampling": (1, 1)}
    return _write_encoded(path, pixels, without_jfif, {"PhotometricInterpretation": 2}, **options)


def _jpeg2000_called_rgb(path, pixels):
    def encode(tile):
        return imagecodecs.jpeg2k_encode(as_ycbcr(tile), codecformat="j2k", mct=False, reversible=True)

    return _write_encoded(path, pixels, encode, {"Compression": 33004}, compression="jpeg2000")


def _second_scene(path, pixels):
    scenes = [((0, 0), [np.full((TILE, TILE, 3), GLASS, np.uint8)]), ((3 * TILE, TILE), [pixels])]
    return vendor_files.write_czi(path.with_suffix(".czi"), scenes, MPP)


STORAGES = {
    "tiff": lambda path, pixels: write_tiff(path, pixels, MPP),
    "jpeg": lambda path, pixels: write_tiff(path, pixels, MPP, compression="jpeg"),
    "pyramid": write_levels,
    "padded levels": lambda path, pixels: write_levels(path, padded(pixels), padded),
    "shifted levels": lambda path, pixels: write_levels(
        path, pixels, lambda level: np.roll(level, -len(level) // 3, 1)
    ),
    "stale levels": lambda path, pixels: write_levels(path, pixels, _without_right_half),
    "YCbCr samples": lambda path, pixels: write_tiff(path, as_ycbcr(pixels), MPP),
    "YCbCr JPEG": _jpeg_called_rgb,
    "YCbCr JPEG 2000": _jpeg2000_called_rgb,
    "BGR": lambda path, pixels: write_tiff(path, pixels[..., ::-1], MPP),
    "DICOM": lambda path, pixels: vendor_files.write_dicom(path.parent / "series/a.dcm", [pixels], MPP, "jpeg"),
    "Zarr": lambda path, pixels: vendor_files.write_zarr(path.with_suffix(".zarr"), pixels, MPP, axes="yxc"),
    "second scene": _second_scene,
    "pixels too small": lambda path, pixels: write_tiff(path, pixels, 0.5),
    "pixels far too small": lambda path, pixels: write_tiff(path, pixels, 0.25),
}
"""Each writes the pixels at or beside a path that ends in .tif, and returns the slide's path."""


def _without_right_half(level):
    return np.where(np.arange(level.shape[1])[:, None] < level.shape[1] // 2, level, GLASS).astype(np.uint8)
