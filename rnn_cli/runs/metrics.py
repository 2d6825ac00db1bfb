"""metrics.json. A large confusion matrix, nearly all zeros, is stored as its filled cells."""

from typing import Any

import numpy as np

MOST_CLASSES_IN_FULL = 300


def for_storing(metrics: dict[str, Any]) -> dict[str, Any]:
    stored = dict(metrics)
    for part, scores in metrics.items():
        matrix = scores.get("confusion_matrix") if isinstance(scores, dict) else None
        if matrix and len(matrix) > MOST_CLASSES_IN_FULL:
            counts = np.array(matrix)
            cells = np.column_stack([*counts.nonzero(), counts[counts > 0]])  # true, given, rows
            stored[part] = scores | {"confusion_matrix": None, "confusion_cells": cells.tolist()}
    return stored


def from_stored(metrics: dict[str, Any]) -> dict[str, Any]:
    for scores in metrics.values():
        if isinstance(scores, dict) and "confusion_cells" in scores:
            true, given, rows = np.array(scores.pop("confusion_cells")).T
            counts = np.zeros((len(scores["per_class"]),) * 2, int)
            counts[true, given] = rows
            scores["confusion_matrix"] = counts.tolist()
    return metrics
