"""Finding the true scale of pyramid levels that are padded to whole tiles, whose sizes then do not tell it."""

import math
from collections.abc import Sequence
from dataclasses import replace

from napari_mvh.slides.readers.source import Source

Size = tuple[int, int]

MIN_REDUCTION = 1.2
_MAX_PADDING_PX = 1024
_LIKELIEST = 4
_ROUNDED_SIZE_PX = 2
_ROUNDED_SPACING = 0.04
_POWERS_OF_TWO = [2**n for n in range(1, 13)]


def place_levels(source: Source, stated: Sequence[float | None]) -> None:
    """Give each padded level of a source its true scale, and cut off its padding.

    `stated` is each level's reduction according to its own pixel size. A level whose scale remains in doubt is left
    out, which loses nothing, since a finer level is then read in its place.
    """
    base = source.levels[0]
    full, *sizes = [(level.width, level.height) for level in source.levels]
    unit = _padding_unit([full, *sizes], (base.chunk_width, base.chunk_height))
    levels = [base]
    for level, own, claim in zip(source.levels[1:], sizes, stated[1:], strict=True):
        expected = levels[-1].downsample_x ** 2 / levels[-2].downsample_x if len(levels) > 1 else 1
        factor = _as_stated(claim, full, own, unit) or _as_inferred(expected, full, own, unit)
        if factor is None or factor <= levels[-1].downsample_x:
            continue
        is_uneven = factor == _by_size(full, own) != round(factor)
        if is_uneven or _is_unpadded(factor, full, own):
            levels.append(level)
        else:
            width, height = (min(stored, math.ceil(side / factor)) for side, stored in zip(full, own, strict=True))
            levels.append(replace(level, width=width, height=height, downsample_x=factor, downsample_y=factor))
    if levels != source.levels:
        source.reader += ", padding removed"  # Features that were cached at the wrong scale are not used again.
    source.levels = levels


def factors_if_padded(full: Size, reduced: Size, tile: Size) -> list[int]:
    """Return the likeliest reductions if a smaller image could be a padded level of a larger one, or else none."""
    factors = _fitting_factors(full, reduced, _padding_unit([full, reduced], tile))
    return [] if all(_is_unpadded(factor, full, reduced) for factor in factors) else factors[:_LIKELIEST]


def _padding_unit(sizes: Sequence[Size], tile: Size) -> Size:
    """Return the size to whose multiples images may be padded. A converter may have cut up the scanner's tiles."""
    common = math.gcd(_MAX_PADDING_PX, *(side for size in sizes if _is_whole(size, tile) for side in size))
    return (common, common) if _is_whole((common, common), tile) else tile


def _fitting_factors(full: Size, reduced: Size, unit: Size) -> list[int]:
    """Return the whole reductions that explain a level's size if it or the full image is padded."""
    nearest = round(_by_size(full, reduced))
    usual = [factor for factor in _POWERS_OF_TWO if _fits(factor, full, reduced, unit)]
    return usual or [factor for factor in range(max(2, nearest - 1), 2 * nearest) if _fits(factor, full, reduced, unit)]


def _is_unpadded(factor: float, full: Size, reduced: Size) -> bool:
    """Tell whether a reduction alone explains a level's size."""
    return all(abs(side / factor - own) < _ROUNDED_SIZE_PX for side, own in zip(full, reduced, strict=True))


def has_same_proportions(full: Size, reduced: Size) -> bool:
    share = 1 / _by_size(full, reduced)
    sides = zip(full, reduced, strict=True)
    return all(abs(side * share - own) <= max(_ROUNDED_SIZE_PX, 0.005 * own) for side, own in sides)


def _as_stated(stated: float | None, full: Size, own: Size, unit: Size) -> float | None:
    """Return the stated reduction if it fits the level's size. Many programs copy one pixel size to every level."""
    if stated is None or not MIN_REDUCTION <= stated < max(full):
        return None
    if _is_unpadded(stated, full, own):
        return stated
    whole = [round(stated)] if abs(round(stated) / stated - 1) < _ROUNDED_SPACING else []
    return next((factor for factor in (*whole, stated) if _fits(factor, full, own, unit)), None)


def _as_inferred(expected: float, full: Size, own: Size, unit: Size) -> float | None:
    """Return the reduction that the sizes show, if any. `expected` would continue the steps of the finer levels."""
    factors = _fitting_factors(full, own, unit)
    if not has_same_proportions(full, own):
        return factors[0] if len(factors) == 1 else None
    by_size = _by_size(full, own)
    if not factors or any(_is_unpadded(factor, full, own) for factor in factors):
        # A level of a single tile fits every larger reduction too.
        return None if len(factors) > 1 and expected > MIN_REDUCTION * by_size else by_size
    # Padding can keep the proportions by chance, as it does for a square slide.
    is_clearly_padded = len(factors) == 1 and _is_whole(own, unit) and not _is_unpadded(round(by_size), full, own)
    return factors[0] if is_clearly_padded else None


def _fits(factor: float, full: Size, reduced: Size, unit: Size) -> bool:
    """Tell whether some image, which padding brings to the size `full`, has the size `reduced` at this reduction."""
    full_padding, own_padding = (unit if _is_whole(size, unit) else (1, 1) for size in (full, reduced))
    return all(
        (side - most) / factor < own + 1 and own - own_most < side / factor
        for side, most, own, own_most in zip(full, full_padding, reduced, own_padding, strict=True)
    )


def _by_size(full: Size, reduced: Size) -> float:
    return max(full) / max(reduced)


def _is_whole(size: Size, unit: Size) -> bool:
    return not (size[0] % unit[0] or size[1] % unit[1])
