"""metrics.json. A large confusion matrix, nearly all zeros, is stored as its filled cells."""

from typing import Any

import numpy as np

MAX_CLASSES_IN_FULL = 300


def compress_metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    """Replace each large confusion matrix by a list of its nonzero cells."""
    stored = dict(metrics)
    for split, scores in metrics.items():
        matrix = scores.get("confusion_matrix") if isinstance(scores, dict) else None
        if matrix and len(matrix) > MAX_CLASSES_IN_FULL:
            counts = np.array(matrix)
            cells = np.column_stack([*counts.nonzero(), counts[counts > 0]])  # true, given, rows
            stored[split] = scores | {"confusion_matrix": None, "confusion_cells": cells.tolist()}
    return stored


def expand_metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    """Rebuild each confusion matrix that was stored as its nonzero cells."""
    for scores in metrics.values():
        if isinstance(scores, dict) and "confusion_cells" in scores:
            true, predicted, rows = np.array(scores.pop("confusion_cells")).T
            counts = np.zeros((len(scores["per_class"]),) * 2, int)
            counts[true, predicted] = rows
            scores["confusion_matrix"] = counts.tolist()
    return metrics
