"""How well tiles are sorted into classes of tissue."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_mvh.arrays import Floats, Integers
from napari_mvh.metrics.classification import auc, balanced_accuracy, binary_auc, expected_calibration_error


def tile_class_metrics(labels: Integers, scores: Floats, classes: Sequence[str]) -> dict[str, Any]:
    """Figures for all classes and for each, pooled over tiles. One that the tiles cannot give is None."""
    calls = scores.argmax(1)
    count = len(classes)
    confusion = np.bincount(labels * count + calls, minlength=count * count).reshape(count, count)
    by_class = {
        name: {
            "tiles": int(confusion[label].sum()),
            "auc": binary_auc(labels == label, scores[:, label]),
            "sensitivity": _share(confusion[label, label], confusion[label].sum()),
            "precision": _share(confusion[label, label], confusion[:, label].sum()),
        }
        for label, name in enumerate(classes)
    }
    return {
        "auc": auc(labels, scores),
        "accuracy": _share(confusion.trace(), len(labels)),
        "balanced_accuracy": balanced_accuracy(labels, calls) if len(labels) else None,
        "ece": expected_calibration_error(labels, scores) if len(labels) else None,
        "tiles": len(labels),
        "classes": list(classes),
        "by_class": by_class,
        "confusion": confusion.tolist(),
    }


def _share(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
