"""Fits the tile classifier before the rest of the model, from the slides' labels and any annotations.

Each tile first inherits its slide's label. A subtyper needs no more: it learns from the mean of a few tiles of a slide
at a time, so that no single tile has to show the subtype.

For a detector, the inherited label is wrong for most tiles of a positive slide. It still points the classifier the
right way, because normal tissue occurs under both labels. Each later round of self-training keeps as positive only the
tiles that, together with their neighbours, outscore nearly all tiles of the negative slides. The neighbours' scores do
not depend on the tile's own features, so errors do not reinforce themselves. The hidden layer could memorise wrong
labels, so it is trained only in the last round, and only if there are many positive tiles.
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
from napari_mvh.training.tile_prior import SlideScores, fit_prior, score_slides
from napari_mvh.training.training_tiles import TileCollector, TrainingTiles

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

    def run(self) -> Steps[None]:
        if self.problem.task.is_score:
            yield from fit_scorer(self.network, self.training, Progress(self.stage))
            return
        if self.problem.task.is_focal:
            yield from self._fit_detector()
            yield from fit_prior(self.network, self.training, self.validation, Progress(self.stage, 1, 1))
        else:
            yield from self._fit_subtyper()
        yield from self._scale_votes()

    def _fit_subtyper(self) -> Steps[None]:
        progress = Progress(self.stage)
        collector = self._collector()
        for example in self.training:
            yield progress
            features = example.load().features
            known = example.tile_labels
            collector.add(features, np.full(len(features), example.label) if known is None else known)
        yield from self._descend(collector.build(), progress, handful=_HANDFUL_TILES, stop_early=True)

    def _fit_detector(self) -> Steps[None]:
        annotated = {e.label for e in self.training if e.tile_labels is not None and (e.tile_labels == e.label).any()}
        negative = self.problem.task.negative
        positives = [e for e in self.training if e.label != negative]
        rounds = _ROUNDS if any(e.tile_labels is None or UNKNOWN in e.tile_labels for e in positives) else 1
        for round_index in range(rounds):
            progress = Progress(self.stage, round_index, rounds)
            collector = self._collector()
            scores: list[Tensor] = []
            if round_index:
                scored = yield from score_slides(self.network, self.training, progress)
                scores = list(map(self._with_neighbours, scored))
                negatives = [own for own, e in zip(scores, self.training, strict=True) if e.label == negative]
                thresholds = np.quantile(torch.cat(negatives).numpy(), (_STRICT_QUANTILE, _LOOSE_QUANTILE), axis=0)
            for index, example in enumerate(self.training):
                yield progress
                features = example.load().features
                priority = None
                if scores:
                    labels = self._pseudo_labels(example, scores[index], thresholds)
                    priority = scores[index].amax(1).numpy()
                else:  # Inherited labels would outweigh the few annotated tiles of a class.
                    labels = np.full(len(features), UNKNOWN if example.label in annotated else example.label)
                if example.tile_labels is not None:
                    labels = np.where(example.tile_labels == UNKNOWN, labels, example.tile_labels)
                collector.add(features, labels, priority)
            tiles = collector.build()
            few = rounds > 1 and int(np.sum(tiles.labels.numpy() != negative)) < _MIN_TILES_FOR_HIDDEN_LAYER
            # Inherited labels are mostly noise, which small steps average out.
            rate = _LEARNING_RATE * (_FIRST_ROUND_RATE_SHARE if not (scores or annotated) else 1)
            yield from self._descend(tiles, progress, rate=rate, linear_only=few or round_index < rounds - 1)
            del collector, tiles  # The next round takes as much memory again.

    def _collector(self) -> TileCollector:
        return TileCollector(
            len(self.training), self.problem.task.head_width, self.problem.feature_width, self.settings.seed
        )

    def _with_neighbours(self, scores: SlideScores) -> Tensor:
        """Add half of each tile's own probability to its neighbours' mean. The result is (tiles, findings)."""
        own = scores.own.double().softmax(1)
        findings = self.network.tile_classifier.findings
        return (own if scores.support is None else own / 2 + scores.support)[:, findings]

    def _pseudo_labels(self, example: Example, tile_scores: Tensor, thresholds: Floats) -> Integers:
        if example.label == self.problem.task.negative:
            return np.full(len(tile_scores), example.label)
        column = self.network.tile_classifier.findings.index(example.label)
        scores = tile_scores[:, column].numpy()
        above_strict, above_loose = (int((scores > threshold).sum()) for threshold in thresholds[:, column])
        # A weak classifier puts few tiles over the strict threshold, but the surplus over the loose one counts them.
        surplus = round(above_loose - (1 - _LOOSE_QUANTILE) * len(scores))
        labels = np.full(len(scores), UNKNOWN)
        labels[np.argsort(-scores)[: max(1, above_strict, surplus)]] = example.label
        return labels

    def _descend(
        self,
        tiles: TrainingTiles,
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
        for step, rows in enumerate(tiles.draw(steps, _BATCH_TILES // handful, handful), 1):
            yield progress
            features = self.network.standardise(tiles.features[rows].to(device))
            labels = tiles.labels[rows[:, 0]].to(device)
            paths = [own.linear(features)] if linear_only else own.train().paths(features)
            optimiser.zero_grad()
            # Each path has its own loss, so that their mean is an ensemble.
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

    def _scale_votes(self) -> Steps[None]:
        votes, labels = yield from self._votes(self.validation, Progress(self.stage, 1, 1))
        calibration = fit_calibration(votes, labels, balanced=True)
        self.network.vote_scale.fill_(calibration.scale)
        self.network.vote_bias.copy_(torch.tensor(calibration.bias))
