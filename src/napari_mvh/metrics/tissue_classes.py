"""Metrics of a tissue map, which sorts tiles into classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_mvh.arrays import Floats, Integers
from napari_mvh.metrics.resampling import Resamples, point_estimate


def tile_class_metrics(labels: Integers, scores: Floats, classes: Sequence[str]) -> dict[str, Any]:
    """Measure all classes together and each one alone, pooled over tiles. A metric that is undefined is None."""
    calls = scores.argmax(1)
    count = len(classes)
    confusion = np.bincount(labels * count + calls, minlength=count * count).reshape(count, count)
    tiles = Resamples.none(len(labels))
    by_class = {
        name: {
            "tiles": int(confusion[label].sum()),
            "auc": point_estimate(tiles.binary_auc(labels == label, scores[:, label])),
            "sensitivity": point_estimate(tiles.mean(calls == label, labels == label)),
            "precision": point_estimate(tiles.mean(labels == label, calls == label)),
        }
        for label, name in enumerate(classes)
    }
    return {
        "auc": point_estimate(tiles.auc(labels, scores)),
        "accuracy": point_estimate(tiles.accuracy(labels, calls)),
        "balanced_accuracy": point_estimate(tiles.balanced_accuracy(labels, calls)) if len(labels) else None,
        "ece": point_estimate(tiles.calibration_error(labels, scores)) if len(labels) else None,
        "tiles": len(labels),
        "classes": list(classes),
        "by_class": by_class,
        "confusion": confusion.tolist(),
    }
