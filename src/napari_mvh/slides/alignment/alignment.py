"""The result of lining up two sections: where each place on one lies on the other, and how sure that is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from napari_mvh.arrays import Floats, Integers
from napari_mvh.slides.alignment.section import Piece

Carry: TypeAlias = Callable[[Floats], Floats]
"""A function from points on one section, shaped (n, 2), to their places on the other."""
PixelSizes: TypeAlias = tuple[tuple[float, float], tuple[float, float]]
"""The pixel sizes of the source and of the target, in microns."""

BESIDE_UM = 500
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
    is_by_hand: bool = False

    @cached_property
    def image(self) -> Piece:
        return Piece(self.forward(self.piece.points), self.piece.step_um)


class Placement(NamedTuple):
    carry: Carry
    """It takes and returns full-resolution pixels. For unmatched tissue it is that of the nearest matched piece."""
    trust: Trust
    is_by_hand: bool


@dataclass(frozen=True)
class Alignment:
    matches: Sequence[Match]
    unmatched: tuple[Sequence[Piece], Sequence[Piece]]
    """The tissue of the source, and of the target, that was not found on the other section."""
    pixel_um: PixelSizes

    @classmethod
    def of_middles(cls, source: Floats, target: Floats, pixel_um: PixelSizes) -> Self:
        """Lay one slide's middle, in pixels, on the other's. This stands in until the two are lined up."""
        middle = source * pixel_um[0]
        shift = target * pixel_um[1] - middle
        whole = Piece(middle[None], 4 * float(middle.max()))
        match = Match(whole, lambda points: points + shift, lambda points: points - shift, np.array([Trust.UNMATCHED]))
        return cls([match], ([], []), pixel_um)

    @cached_property
    def reversed(self) -> "Alignment":
        matches = [replace(m, piece=m.image, forward=m.backward, backward=m.forward) for m in self.matches]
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
        match, _, trust = self._vote(probes * self.pixel_um[0])
        source_um, target_um = self.pixel_um
        return Placement(lambda points: match.forward(points * source_um) / target_um, trust, match.is_by_hand)

    def corrected(self, probes: Floats, linear: Floats, shift: Floats) -> "Alignment":
        """Move the image of the piece under the probes, by an affine map of the target's microns."""
        guide, owner, _ = self._vote(probes * self.pixel_um[0])
        piece, undo = self._pieces[owner], np.linalg.inv(linear)
        match = Match(
            piece,
            lambda points: guide.forward(points) @ linear.T + shift,
            lambda points: guide.backward((points - shift) @ undo.T),
            np.full(len(piece.points), Trust.UNSURE),
            is_by_hand=True,
        )
        unmatched = [other for other in self.unmatched[0] if other is not piece], beyond(self.unmatched[1], [match])
        return Alignment([match, *(m for m in self.matches if m.piece is not piece)], unmatched, self.pixel_um)

    def _vote(self, probes: Floats) -> tuple[Match, int, Trust]:
        """Return the match that carries the probes, the index of the piece that holds most of them, and their trust."""
        nearest = [piece.nearest(probes) for piece in self._pieces]
        gaps = np.array([gap for gap, _ in nearest])
        # The probes that lie on tissue decide, or else the one that is nearest to it.
        deciding = np.flatnonzero(gaps.min(0) <= max(0, gaps.min()))
        owners = gaps[:, deciding].argmin(0)
        trusts = np.array([self._trusts[i][nearest[i][1][probe]] for i, probe in zip(owners, deciding, strict=True)])
        matched = owners[owners < len(self.matches)]
        chosen = np.bincount(matched).argmax() if len(matched) else gaps[: len(self.matches)].min(1).argmin()
        match = self.matches[int(chosen)]
        for other in set(matched) - {chosen}:
            points = probes[deciding[owners == other]]
            apart_um = np.linalg.norm(match.forward(points) - self.matches[other].forward(points), axis=1).mean()
            if apart_um > _SAME_PLACE_UM:
                trusts[owners == other] = Trust.UNSURE
        if np.mean(trusts == Trust.UNMATCHED) > 0.5:
            trust = Trust.UNMATCHED
        else:
            trust = Trust.SURE if np.mean(trusts == Trust.SURE) >= 0.9 and gaps.min() <= BESIDE_UM else Trust.UNSURE
        return match, int(np.bincount(owners).argmax()), trust

    @cached_property
    def _pieces(self) -> list[Piece]:
        return [*(match.piece for match in self.matches), *self.unmatched[0]]

    @cached_property
    def _trusts(self) -> list[Integers]:
        lone = (np.full(len(piece.points), Trust.UNMATCHED) for piece in self.unmatched[0])
        return [*(match.trust for match in self.matches), *lone]


def beyond(pieces: Sequence[Piece], matches: Sequence[Match]) -> list[Piece]:
    """Return the parts of the target's pieces on or beside which no match lands."""
    parts = (piece.part(gaps_to(matches, piece.points) > BESIDE_UM) for piece in pieces)
    return [part for part in parts if len(part.points)]


def gaps_to(matches: Sequence[Match], points: Floats) -> Floats:
    """Return how far each of the target's points is from where a match lands."""
    return np.min([np.full(len(points), np.inf), *(match.image.nearest(points)[0] for match in matches)], axis=0)
