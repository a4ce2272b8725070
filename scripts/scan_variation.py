"""One tile as another lab might have cut, stained and scanned it."""

import cv2
import numpy as np

_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
"""Optical densities of haematoxylin, eosin and DAB (Ruifrok and Johnston 2001)."""
_STAINS /= np.linalg.norm(_STAINS, axis=1, keepdims=True)
_UNMIXING = np.linalg.inv(_STAINS)
_DENSITY = -np.log(np.arange(1, 257, dtype=np.float32) / 256)


def turned(tile: np.ndarray, side: int, rng: np.random.Generator, max_shift: int = 0) -> np.ndarray:
    """A square near the tile's middle. Most are turned by right angles only, which blurs nothing."""
    middle = (len(tile) - 1) / 2
    angle = 90 * rng.integers(4) + (rng.uniform(-45, 45) if rng.random() < 0.2 else 0)
    scale = np.exp(rng.uniform(-0.12, 0.12)) if rng.random() < 0.3 else 1
    transform = cv2.getRotationMatrix2D((middle, middle), angle, scale)
    transform[:, 2] += (side - len(tile)) // 2 + rng.integers(-max_shift, max_shift + 1, 2)
    view = cv2.warpAffine(tile, transform, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return cv2.flip(view, 1) if rng.random() < 0.5 else view


def restained(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With other amounts and hues of each stain, and another camera's saturation and contrast."""
    strength = rng.uniform(0.1, 1.1)

    def jitter(spread: float, *shape: int) -> np.ndarray:
        return rng.normal(0, spread * strength, shape)

    amounts = np.exp(jitter(0.2, 3) + jitter(0.15))
    mixing = _UNMIXING @ (amounts[:, None] * (_STAINS + jitter(0.06, 3, 3)))
    glass = jitter(0.05) + jitter(0.02, 3)
    light = cv2.exp(-cv2.transform(cv2.LUT(tile, _DENSITY), np.c_[mixing.T, glass]))
    saturation = np.exp(jitter(0.25))
    light = cv2.transform(light, saturation * np.eye(3) + (1 - saturation) / 3)
    mean = np.array(cv2.mean(light)[:3], np.float32)
    light = mean + (light - mean) * np.float32(np.exp(jitter(0.15)))
    return (256 * light - 1).clip(0, 255).astype(np.uint8)


def rescanned(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Softer or crisper, and sometimes compressed harder."""
    lot = rng.random()
    if lot < 0.3:
        tile = cv2.GaussianBlur(tile, (0, 0), rng.uniform(0.3, 0.8) if lot < 0.24 else rng.uniform(0.8, 1.5))
    elif lot < 0.42:
        amount = rng.uniform(0.2, 1)
        tile = cv2.addWeighted(tile, 1 + amount, cv2.GaussianBlur(tile, (0, 0), 1), -amount, 0)
    if rng.random() < 0.2:
        _, packed = cv2.imencode(".jpg", tile[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))])
        tile = cv2.imdecode(packed, cv2.IMREAD_COLOR_RGB)
    return tile


def varied(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rescanned(restained(turned(tile, len(tile), rng), rng), rng)
