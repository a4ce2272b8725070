"""The result of lining up two sections: where each place on one lies on the other, and how sure that is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.spatial import KDTree

from napari_mvh.arrays import Floats, Integers
from napari_mvh.slides.alignment.section import Piece

Carry: TypeAlias = Callable[[Floats], Floats]
"""A function from points on one section, shaped (n, 2), to their places on the other."""

_BESIDE_UM = 500
"""Fat and specks move with the solid tissue that is this near. Farther off, that is a guess."""
_SAME_PLACE_UM = 200


class Trust(IntEnum):
    UNMATCHED = 0
    UNSURE = 1
    SURE = 2


@dataclass(frozen=True)
class Match:
    """A piece of tissue, and where it lies on the other section. Positions are in microns."""

    piece: Piece
    forward: Carry
    backward: Carry
    trust: Integers
    """The `Trust` of each of the piece's points."""

    @cached_property
    def image(self) -> Piece:
        return Piece(self.forward(self.piece.points), self.piece.step_um)


class Placement(NamedTuple):
    carry: Carry
    """It takes and returns full-resolution pixels. For unmatched tissue it is that of the nearest matched piece."""
    trust: Trust


@dataclass(frozen=True)
class Alignment:
    matches: Sequence[Match]
    unmatched: tuple[Sequence[Piece], Sequence[Piece]]
    """The tissue of the source, and of the target, that was not found on the other section."""
    pixel_um: tuple[tuple[float, float], tuple[float, float]]
    """The pixel sizes of the source and of the target."""

    @cached_property
    def reversed(self) -> "Alignment":
        matches = [Match(match.image, match.backward, match.forward, match.trust) for match in self.matches]
        return Alignment(matches, self.unmatched[::-1], self.pixel_um[::-1])

    @property
    def summary(self) -> str:
        """Say how much of the source's solid tissue has each kind of trust."""
        areas = np.zeros(len(Trust))
        for piece, trust in zip(self._pieces, self._trusts, strict=True):
            areas += np.bincount(trust, minlength=len(Trust)) * piece.step_um**2
        kinds = zip(("was not found", "is placed by a best guess", "is lined up"), areas / areas.sum(), strict=True)
        return f"Of the tissue, {', '.join([f'{share:.0%} {text}' for text, share in kinds if share >= 0.005][::-1])}."

    def place(self, probes: Floats) -> Placement:
        """Place a shape by the piece that holds most of it. `probes` are spread over it, in the source's pixels."""
        probes = probes * self.pixel_um[0]
        found = [tree.query(probes) for tree in self._trees]
        gaps = np.array([each[0] - 0.7 * piece.step_um for each, piece in zip(found, self._pieces, strict=True)])
        # The probes that lie on tissue decide, or else the one that is nearest to it.
        deciding = np.flatnonzero(gaps.min(0) <= max(0, gaps.min()))
        owners = gaps[:, deciding].argmin(0)
        trusts = np.array(
            [self._trusts[owner][found[owner][1][at]] for owner, at in zip(owners, deciding, strict=True)]
        )
        is_matched = owners < len(self.matches)
        chosen = (
            np.bincount(owners[is_matched]).argmax() if is_matched.any() else gaps[: len(self.matches)].min(1).argmin()
        )
        forward = self.matches[chosen].forward
        for owner in set(owners[is_matched]) - {chosen}:
            points = probes[deciding[owners == owner]]
            if np.linalg.norm(forward(points) - self.matches[owner].forward(points), axis=1).mean() > _SAME_PLACE_UM:
                trusts[owners == owner] = Trust.UNSURE
        if gaps.min() > _BESIDE_UM and is_matched.any():
            trust = Trust.UNSURE
        elif np.mean(trusts == Trust.UNMATCHED) > 0.5:
            trust = Trust.UNMATCHED
        else:
            trust = Trust.SURE if np.mean(trusts == Trust.SURE) >= 0.9 else Trust.UNSURE
        return Placement(lambda points: forward(points * self.pixel_um[0]) / self.pixel_um[1], trust)

    @cached_property
    def _pieces(self) -> list[Piece]:
        return [*(match.piece for match in self.matches), *self.unmatched[0]]

    @cached_property
    def _trusts(self) -> list[Integers]:
        lone = (np.full(len(piece.points), Trust.UNMATCHED) for piece in self.unmatched[0])
        return [*(match.trust for match in self.matches), *lone]

    @cached_property
    def _trees(self) -> list[KDTree]:
        return [KDTree(piece.points) for piece in self._pieces]
