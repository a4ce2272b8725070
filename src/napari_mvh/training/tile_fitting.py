"""Fitting the tile classifier before the rest of the model, from slide labels and whatever annotations there are.

Tiles first inherit their slide's label. For a subtyper that is all, and the classifier learns from small handfuls of a
slide's tiles, so that no single tile has to show the subtype.

For a detector the inherited label is wrong for most tiles of a positive slide, yet it points the classifier the right
way, because normal tissue occurs under both labels. Each later round keeps as positive only the tiles that, together
with their neighbours, outscore nearly all tiles of the negative slides. Neighbours give a second opinion that does not
rest on the tile's own features, so errors do not feed on themselves. The hidden layer could learn wrong labels by
heart, and so joins only in the last round, and only if there are many.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_mvh.arrays import Floats, Integers
from napari_mvh.models.aggregator import Problem
from napari_mvh.models.examples import UNKNOWN, Example
from napari_mvh.models.network import SlideNetwork
from napari_mvh.models.tasks.calibration import calibrated_loss, fit_calibration
from napari_mvh.progress import Progress, Steps
from napari_mvh.training.score_fitting import fit_scorer
from napari_mvh.training.settings import TrainingSettings
from napari_mvh.training.tile_pool import PoolBuilder, TilePool
from napari_mvh.training.tile_prior import SlideScores, fit_prior, score_slides

_ROUNDS = 4
_STRICT_QUANTILE = 0.995
_LOOSE_QUANTILE = 0.9
_MIN_TILES_FOR_HIDDEN_LAYER = 1000
_FIRST_ROUND_RATE_SHARE = 0.1
_BATCH_TILES = 512
_HANDFUL_TILES = 8
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.1
_SNAPSHOT_SHARES = (0.06, 0.12, 0.25, 0.5, 1.0)


@dataclass(frozen=True)
class TileFit:
    network: SlideNetwork
    problem: Problem
    settings: TrainingSettings
    training: Sequence[Example]
    validation: Sequence[Example]
    stage: str

    def run(self, labelled_tiles: TilePool | None = None) -> Steps[None]:
        """Fit the tile classifier.

        With `labelled_tiles`, the classifier learns from those, and the slides give only its prior.
        """
        if self.problem.task.is_score:
            yield from fit_scorer(self.network, self.training, Progress(self.stage))
            return
        if labelled_tiles is not None:
            yield from self._descend(labelled_tiles, Progress(self.stage))
        elif not self.problem.task.is_focal:
            yield from self._fit_subtyper()
        else:
            yield from self._fit_detector()
        if self.problem.task.is_focal:
            yield from fit_prior(self.network, self.training, self.validation, Progress(self.stage, 1, 1))
        yield from self.scale_votes()

    def _fit_subtyper(self) -> Steps[None]:
        progress = Progress(self.stage)
        pool = self._pool_builder()
        for example in self.training:
            yield progress
            features = example.load().features
            known = example.tile_labels
            pool.add(features, np.full(len(features), example.label) if known is None else known)
        yield from self._descend(pool.build(), progress, handful=_HANDFUL_TILES, stop_early=True)

    def _fit_detector(self) -> Steps[None]:
        annotated = {e.label for e in self.training if e.tile_labels is not None and (e.tile_labels == e.label).any()}
        positives = [e for e in self.training if e.label != self.problem.task.negative]
        rounds = _ROUNDS if any(e.tile_labels is None or UNKNOWN in e.tile_labels for e in positives) else 1
        for round_index in range(rounds):
            progress = Progress(self.stage, round_index, rounds)
            pool = self._pool_builder()
            opinions: list[Tensor] = []
            if round_index:
                opinions = list(
                    map(self._joint_opinion, (yield from score_slides(self.network, self.training, progress)))
                )
                clear = [
                    o for o, e in zip(opinions, self.training, strict=True) if e.label == self.problem.task.negative
                ]
                bars = np.quantile(torch.cat(clear).numpy(), (_STRICT_QUANTILE, _LOOSE_QUANTILE), axis=0)
            for index, example in enumerate(self.training):
                yield progress
                features = example.load().features
                priority = None
                if opinions:
                    labels = self._guess(example, opinions[index], bars)
                    priority = opinions[index].amax(1).numpy()
                else:  # inherited labels would drown the few annotated tiles of a class
                    labels = np.full(len(features), UNKNOWN if example.label in annotated else example.label)
                if example.tile_labels is not None:
                    labels = np.where(example.tile_labels == UNKNOWN, labels, example.tile_labels)
                pool.add(features, labels, priority)
            tiles = pool.build()
            few = (
                rounds > 1
                and int(np.count_nonzero(tiles.labels.numpy() != self.problem.task.negative))
                < _MIN_TILES_FOR_HIDDEN_LAYER
            )
            # Inherited labels are mostly noise, which small steps average out.
            rate = _LEARNING_RATE * (_FIRST_ROUND_RATE_SHARE if not (opinions or annotated) else 1)
            yield from self._descend(tiles, progress, rate=rate, linear_only=few or round_index < rounds - 1)
            del pool, tiles  # before the next round takes as much memory again

    def _pool_builder(self) -> PoolBuilder:
        return PoolBuilder(
            len(self.training), self.problem.task.head_width, self.problem.feature_width, self.settings.seed
        )

    def _joint_opinion(self, scores: SlideScores) -> Tensor:
        """Half of each tile's own probability plus its neighbours' mean, as (tiles, findings)."""
        opinion = scores.own.double().softmax(1)
        return (opinion if scores.support is None else opinion / 2 + scores.support)[
            :, self.network.tile_classifier.findings
        ]

    def _guess(self, example: Example, opinion: Tensor, bars: Floats) -> Integers:
        if example.label == self.problem.task.negative:
            return np.full(len(opinion), example.label)
        column = self.network.tile_classifier.findings.index(example.label)
        scores = opinion[:, column].numpy()
        above_strict, above_loose = (int((scores > bar).sum()) for bar in bars[:, column])
        # While the classifier is weak few tiles pass the strict bar, but the surplus over the loose one counts them.
        surplus = round(above_loose - (1 - _LOOSE_QUANTILE) * len(scores))
        labels = np.full(len(scores), UNKNOWN)
        labels[np.argsort(-scores)[: max(1, above_strict, surplus)]] = example.label
        return labels

    def _descend(
        self,
        pool: TilePool,
        progress: Progress,
        *,
        rate: float = _LEARNING_RATE,
        handful: int = 1,
        linear_only: bool = False,
        stop_early: bool = False,
    ) -> Steps[None]:
        own = self.network.tile_classifier.own
        device = self.network.feature_mean.device
        steps = self.settings.tile_steps
        trained = own.linear if linear_only else own
        optimiser = torch.optim.AdamW(trained.parameters(), rate, weight_decay=_WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        checks = {max(1, round(share * steps)) for share in _SNAPSHOT_SHARES} if stop_early else set()
        snapshots = []
        for step, rows in enumerate(pool.draw(steps, _BATCH_TILES // handful, handful), 1):
            yield progress
            features = self.network.standardise(pool.features[rows].to(device))
            labels = pool.labels[rows[:, 0]].to(device)
            paths = [own.linear(features)] if linear_only else own.train().paths(features)
            optimiser.zero_grad()
            # Each path answers for itself, so that their mean is an ensemble.
            torch.stack([functional.cross_entropy(logits.mean(1), labels) for logits in paths]).sum().backward()
            optimiser.step()
            schedule.step()
            if step in checks:
                loss = calibrated_loss(*(yield from self._votes(self.validation, progress)))
                snapshots.append((loss, copy.deepcopy(own.state_dict())))
                if len(snapshots) > 2 and loss > snapshots[-2][0] > snapshots[-3][0]:
                    break
        if snapshots:
            own.load_state_dict(min(snapshots, key=lambda snapshot: snapshot[0])[1])
        own.eval().hidden_share.fill_(0 if linear_only else own.FULL_HIDDEN_SHARE)

    def _votes(self, examples: Sequence[Example], progress: Progress) -> Steps[tuple[Floats, Integers]]:
        votes = []
        self.network.eval()
        for example in examples:
            yield progress
            with torch.no_grad():
                votes.append(self.network.score(example.load()).vote_logits.cpu().numpy())
        return np.array(votes), np.array([example.label for example in examples])

    def scale_votes(self) -> Steps[None]:
        calibration = fit_calibration(
            *(yield from self._votes(self.validation, Progress(self.stage, 1, 1))), balanced=True
        )
        self.network.vote_scale.fill_(calibration.scale)
        self.network.vote_bias.copy_(torch.tensor(calibration.bias))
