"""Deciding for each piece of a section where it lies on another, or that it is not there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.errors import AlignmentError
from napari_mvh.progress import Progress, Steps
from napari_mvh.slides.alignment.alignment import Alignment, Match, Trust, beyond, gaps_to
from napari_mvh.slides.alignment.bending import Warp
from napari_mvh.slides.alignment.fitting import Fit, PieceFitter
from napari_mvh.slides.alignment.section import Piece, Section, read_section
from napari_mvh.slides.slide import Slide

_SURE, _LIKELY = 15, 11.5
"""The evidence that a piece needs after a search of the whole section."""
_SURE_IN_PLACE = 6.5
"""The evidence that it needs where its neighbour says that it lies. Chance has only one try there."""
_IN_PLACE_UM = 400
_MAX_SEARCHES = 16
_LEAST_PART = 0.08
"""The least share of a piece that is fitted again by itself if it disagrees."""
_LEAST_PART_UM = 500
_LEAST_OVERLAP = 0.8
_MAX_ROUNDNESS = 0.6
"""A piece may be matched by its outline alone only if it is as unlike a disc as a needle core is."""


def align_slides(source: Slide, target: Slide) -> Steps[Alignment]:
    """Line up two sections of a block. Raise `AlignmentError` if no piece of one is found on the other."""
    pixel_um = source.require_pixel_size(), target.require_pixel_size()
    sections = (yield from read_section(source)), (yield from read_section(target))
    for slide, section in zip((source, target), sections, strict=True):
        if not section.pieces:
            raise AlignmentError("has no solid tissue to line up by.", slide.path)
    matcher = Matcher(*sections)
    yield from matcher.run()
    if not matcher.matches:
        advice = "Check that they are sections of one block, and that their pixel sizes are right."
        raise AlignmentError(
            f"does not match {target.path.name}: none of its tissue was found there. {advice}", source.path
        )
    return Alignment(matcher.matches, (matcher.unmatched, beyond(sections[1].pieces, matcher.matches)), pixel_um)


class _Attempt(NamedTuple):
    """What the search found for a piece."""

    fitter: PieceFitter
    poses: list[Floats]
    fit: Fit | None


class Matcher:
    def __init__(self, source: Section, target: Section) -> None:
        self._source = source
        self._target = target
        self.matches: list[Match] = []
        self.unmatched: list[Piece] = []
        self._guides: list[tuple[Piece, Warp]] = []
        """What is placed so far, from which the places of other pieces are predicted."""
        self._searches = 0
        # Stated pixel sizes can be wrong, and then the ratio of the areas is the better guess at the scale.
        ratio = target.whole.side_um / source.whole.side_um
        self._scales = (1, ratio) if 1.1 < max(ratio, 1 / ratio) < 1.4 else (1,)

    def run(self) -> Steps[None]:
        pieces = self._source.pieces
        doubtful = []
        for done, piece in enumerate(pieces):
            yield Progress("Lining the sections up", done, len(pieces))
            tried = self._try(piece)
            if tried.fit is not None and tried.fit.evidence >= _SURE:
                self._accept(tried.fitter, tried.fit.warp)
            else:
                doubtful.append(tried)
        if not self.matches and pieces[0].side_um < 0.9 * self._source.whole.side_um:
            # Fragments that say little one by one still lie in the block's arrangement.
            self._searches = 0
            whole = self._try(self._source.whole)
            if (warp := self._best_guess(whole)) is not None:
                self._guides.append((self._source.whole, warp))
        for done, tried in enumerate(doubtful):
            yield Progress("Placing the remaining pieces", done, len(doubtful))
            self._settle(tried)

    def _try(self, piece: Piece) -> _Attempt:
        fitter = PieceFitter(piece, self._source, self._target)
        expected = self._expected(piece)
        fit = fitter.bent(expected) if expected else None
        if (fit is not None and fit.evidence >= _SURE) or self._searches >= _MAX_SEARCHES:
            return _Attempt(fitter, [], fit)
        self._searches += 1
        poses = [pose for scale in self._scales for pose in fitter.search(scale)]
        return _Attempt(fitter, poses, fitter.bent(expected + poses) if poses else fit)

    def _accept(self, fitter: PieceFitter, warp: Warp) -> None:
        """Record a sure fit. Two pieces may touch on one section and not on the other, so parts may disagree."""
        piece = fitter.piece
        parts = _large_parts(piece, ~(fitter.agreeing(warp) & self._target.is_tissue(warp(piece.points))))
        trust = np.full(len(piece.points), Trust.SURE)
        for part in parts:
            tried = self._try(piece.part(part)) if self._searches < _MAX_SEARCHES else None
            if tried is not None and tried.fit is not None and tried.fit.evidence >= _SURE:
                self._accept(tried.fitter, tried.fit.warp)
                trust[part] = Trust.UNMATCHED
            elif self._target.is_tissue(warp(piece.points[part])).mean() < 0.3:
                self.unmatched.append(piece.part(part))
                trust[part] = Trust.UNMATCHED
            else:
                trust[part] = Trust.UNSURE
        kept = trust != Trust.UNMATCHED
        if not kept.any():
            return
        if not kept.all():
            piece = piece.part(kept)
            warp = PieceFitter(piece, self._source, self._target).bent([warp.pose_of(piece.points)]).warp
        self._record(piece, warp, trust[kept])

    def _settle(self, tried: _Attempt) -> None:
        """Place a piece with the help of its neighbours, or by a best guess, or leave it unmatched."""
        fitter = tried.fitter
        piece = fitter.piece
        guess = self._best_guess(tried)
        for pose in self._expected(piece):
            beside = Warp.straight(pose, piece.points)
            fit = fitter.bent([pose])
            moved_um = np.linalg.norm(fit.warp(piece.points) - beside(piece.points), axis=1).mean()
            if fit.evidence >= _SURE_IN_PLACE and moved_um < _IN_PLACE_UM:
                self._accept(fitter, fit.warp)
                return
            if guess is None or not self._is_free(guess, piece):
                guess = beside
        if guess is not None and self._is_free(guess, piece):
            self._record(piece, guess, Trust.UNSURE)
        else:
            self.unmatched.append(piece)

    def _best_guess(self, tried: _Attempt) -> Warp | None:
        if tried.fit is not None and tried.fit.evidence >= _LIKELY:
            return tried.fit.warp
        # Levels that are far apart share little but their outline. Bending would then follow noise.
        piece = tried.fitter.piece
        poses = [pose for pose in tried.poses if np.isclose(abs(np.linalg.det(pose[:, :2])), 1)]
        if poses and _roundness(piece) <= _MAX_ROUNDNESS:
            warp, overlap = tried.fitter.by_outline(poses)
            if overlap >= _LEAST_OVERLAP:
                return warp
        return None

    def _record(self, piece: Piece, warp: Warp, trust: Integers | Trust) -> None:
        on_tissue = self._target.is_tissue(warp(piece.points))
        self.matches.append(Match(piece, warp, warp.inverse, np.where(on_tissue, trust, Trust.UNSURE)))
        self._guides.append((piece, warp))

    def _expected(self, piece: Piece) -> list[Floats]:
        """Return the pose of the nearest piece that is placed, if there is one."""
        if not self._guides:
            return []
        _, warp = min(self._guides, key=lambda guide: guide[0].nearest(piece.points)[0].min())
        return [warp.pose_of(piece.points)]

    def _is_free(self, warp: Warp, piece: Piece) -> bool:
        """Return whether a piece lands mostly on tissue that no other piece has taken."""
        points = warp(piece.points)
        return bool(np.mean(self._target.is_tissue(points) & (gaps_to(self.matches, points) > 0)) >= 0.5)


def _large_parts(piece: Piece, chosen: Mask) -> Sequence[Mask]:
    """Split the chosen points into connected parts, and return those that are large but not all of the piece."""
    _, labels = connected_components(cdist(piece.points[chosen], piece.points[chosen]) < 1.5 * piece.step_um)
    by_point = np.full(len(chosen), -1)
    by_point[chosen] = labels
    least = max(_LEAST_PART * len(chosen), (_LEAST_PART_UM / piece.step_um) ** 2)
    return [by_point == label for label, count in enumerate(np.bincount(labels)) if least <= count < 0.9 * len(chosen)]


def _roundness(piece: Piece) -> float:
    """Return the share of a piece that lies in the disc of the same area and centre."""
    distances = np.linalg.norm(piece.points - piece.points.mean(0), axis=1)
    return float(np.mean(distances < piece.side_um / np.sqrt(np.pi)))
