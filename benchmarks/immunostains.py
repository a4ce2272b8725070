"""Simulated ink, pigment and staining faults, laid over a real cytokeratin stain. All pictures have pixels of 1 µm."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.readers.source import Box

GLASS = 244
INKS = {
    "black": (25, 25, 28),
    "warm black": (42, 36, 33),
    "blue": (30, 60, 170),
    "green": (20, 130, 80),
    "violet": (110, 50, 150),
    "yellow": (235, 205, 40),
    "orange": (235, 120, 30),
    "red-orange": (220, 70, 35),
    "red": (200, 30, 50),
    "pink": (225, 70, 150),
    "brown": (115, 65, 40),
}
HAEMATOXYLIN = np.array([0.66, 0.64, 0.39])
CHROMOGENS = {
    "DAB": np.array([0.42, 0.60, 0.68]),
    "Fast Red": np.array([0.21, 0.85, 0.48]),
    "vivid red": np.array([0.08, 0.85, 0.52]),
    "AEC": np.array([0.27, 0.68, 0.68]),
}
"""The optical densities of each in red, green and blue. DAB's and haematoxylin's are as in the atlas's node."""


def read(path: Path, box: tuple[int, int, int, int] | None = None) -> np.ndarray:
    """Read a slide, or its region (x, y, width, height)."""
    with open_slide(path) as slide:
        region = Box(*box or (0, 0, slide.width, slide.height))
        return slide.read(region, round(region.width * slide.mpp), round(region.height * slide.mpp))


def densities_of(pixels: np.ndarray) -> np.ndarray:
    return np.log10(np.float32(GLASS) / np.maximum(pixels, np.float32(1)))


def stained(pixels: np.ndarray, amount: np.ndarray, densities: np.ndarray) -> np.ndarray:
    """Add a transparent dye, whose optical densities are `amount` times `densities`."""
    return (pixels * 10 ** -(amount[..., None] * np.float32(densities))).clip(0, 255).round().astype(np.uint8)


def restained(pixels: np.ndarray, chromogen: str = "DAB", strength: float = 1, counterstain: float = 1) -> np.ndarray:
    """Exchange the DAB for another chromogen, and scale either stain."""
    densities = densities_of(pixels)
    pair = np.float32([HAEMATOXYLIN, CHROMOGENS["DAB"]])
    amounts = densities @ np.linalg.pinv(pair)
    # Dark nuclei are a little grey, which unmixes as a trace of DAB. That trace belongs to the counterstain.
    dab = (amounts[..., 1] - 0.25 * amounts[..., 0].clip(0)).clip(0)
    rest = densities - dab[..., None] * pair[1]
    return stained(GLASS * 10 ** (-counterstain * rest), strength * dab, CHROMOGENS[chromogen])


def noise(rng: np.random.Generator, shape: tuple[int, ...], grain_um: float) -> np.ndarray:
    """Make a smooth random field with a standard deviation of 1."""
    step = max(1, grain_um / 2)
    small = rng.standard_normal((int(shape[0] / step) + 2, int(shape[1] / step) + 2), np.float32)
    field = cv2.resize(cv2.GaussianBlur(small, (0, 0), grain_um / step), shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return field / field.std()


def stroke(rng: np.random.Generator, shape: tuple[int, ...], start, end, width_um: int) -> np.ndarray:
    """Return the cover of a pen's stroke. It is out of focus, because it lies on the coverslip."""
    line = cv2.line(np.zeros(shape[:2], np.float32), start, end, 1, width_um)
    ragged = (cv2.GaussianBlur(line, (0, 0), 10) + 0.15 * noise(rng, shape, 15) * (line > 0) > 0.6).astype(np.float32)
    return cv2.GaussianBlur(ragged, (0, 0), 4) * (1 + 0.1 * noise(rng, shape, 20))


def margin_dye(rng: np.random.Generator, section: np.ndarray, width_um: float) -> np.ndarray:
    """Return the cover of a grainy, broken band of marking dye on the section's surface, with crumbs beside it."""
    outside = cv2.distanceTransform((~section).view(np.uint8), cv2.DIST_L2, 3)
    inside = cv2.distanceTransform(section.view(np.uint8), cv2.DIST_L2, 3)
    reach = width_um * (0.7 + 0.4 * noise(rng, section.shape, 25) + 0.15 * noise(rng, section.shape, 3))
    crumbs = (noise(rng, section.shape, 5) > 2.2) & ~section & (outside < 150)
    band = ((outside < reach) & (inside < 5) & (reach > 0) | crumbs).astype(np.float32)
    return cv2.GaussianBlur(band * (1 + 0.25 * noise(rng, section.shape, 1.5)), (0, 0), 0.8).clip(0)


def inked(pixels: np.ndarray, cover: np.ndarray, colour: tuple[int, int, int], *, opaque: bool) -> np.ndarray:
    """Lay ink over a picture. Opaque ink hides what is under it, and a dye only filters the light."""
    if not opaque:
        return stained(pixels, cover, densities_of(np.array(colour)))
    share = cover.clip(0, 1)[..., None]
    return (pixels * (1 - share) + share * colour).round().astype(np.uint8)


def pigment_of(benign: Path) -> np.ndarray:
    """Return the density of the real carbon pigment in a thoracic node, unmixed from its H&E."""
    _, green, blue = np.moveaxis(densities_of(read(benign, (4700, 7200, 900, 700))), 2, 0)
    return ((blue - 0.62 * green) / 0.38).clip(0, 1.3)


def faults(rng: np.random.Generator, pixels: np.ndarray, section: np.ndarray, pigment: np.ndarray) -> Iterator[tuple]:
    """Yield (kind, name, picture) for each thing that is not a stained cell. `section` marks the node."""
    height, width = shape = section.shape
    across = stroke(rng, shape, (0, height // 3), (width, height // 2), 300)
    rows, columns = np.nonzero(section)
    dot = stroke(rng, shape, *[(int(columns.mean()), int(rows.mean()))] * 2, 160)
    beside = stroke(rng, shape, (0, 0), (0, height), 2 * (int(columns.min()) - 100))
    sharp = cv2.circle(np.zeros(shape, np.float32), (int(columns.mean()), int(rows.mean())), 100, 1, -1)
    covers = {"pen across": across, "pen dot": dot, "dot with a sharp edge": sharp, "pen beside": beside}
    dyes = [margin_dye(rng, section, width_um) for width_um in (15, 50)]
    for name, colour in INKS.items():
        for strength, opaque in ((0.25, False), (0.5, False), (1, False), (0.4, True), (0.7, True), (1, True)):
            how = f"{name}, {'opaque' if opaque else 'clear'} {strength}"
            for kind, cover in covers.items():
                yield kind, how, inked(pixels, strength * cover, colour, opaque=opaque)
        for cover, opaque in zip(dyes * 2, (False, False, True, True), strict=True):
            yield (
                "dye on the margin",
                f"{name}, {'opaque' if opaque else 'clear'}",
                inked(pixels, cover, colour, opaque=opaque),
            )
    laid = np.pad(pigment, ((0, height), (0, width)), "symmetric")[:height, :width] * section
    for name, colour in (("grey", (1, 1, 1)), ("warm", (1, 1.05, 1.12)), ("olive", (1, 1, 1.25))):
        yield "carbon pigment", name, stained(pixels, laid, np.array(colour))
    cells = cv2.GaussianBlur((noise(rng, shape, 5) > 2).astype(np.float32), (0, 0), 1) * section
    granules = cv2.GaussianBlur((noise(rng, shape, 0.8) > 0.4).astype(np.float32), (0, 0), 0.5)
    for strength in (0.5, 1):
        yield "haemosiderin", str(strength), stained(pixels, strength * cells * granules, np.array([0.2, 0.4, 0.9]))
    depth = cv2.distanceTransform(section.view(np.uint8), cv2.DIST_L2, 3)
    protein = densities_of(pixels).mean(2).clip(0, 0.1) * 10
    for name in ("DAB", "Fast Red"):
        for strength in (0.15, 0.3):
            blush = strength * protein * (1 + 0.3 * noise(rng, shape, 60))
            yield "blush", f"{name} {strength}", stained(pixels, blush, CHROMOGENS[name])
        for reach_um in (10, 30):
            rim = 0.8 * np.exp(-depth / reach_um) * section * (1 + 0.2 * noise(rng, shape, 20))
            yield "edge artefact", f"{name} {reach_um} µm", stained(pixels, rim, CHROMOGENS[name])
    fold = cv2.line(np.zeros(shape, np.float32), (width // 2, 0), (2 * width // 3, height), 1, 60)
    layers = densities_of(np.roll(pixels, 40, 1)) + densities_of(np.roll(pixels, 80, 1))
    for trapped in (0, 0.2):
        folded = pixels * 10 ** -(layers * fold[..., None])
        yield "fold", f"DAB {trapped}", stained(folded, trapped * fold * section, CHROMOGENS["DAB"])
