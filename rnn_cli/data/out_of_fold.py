"""Sums of labels by key, such as a word or a category, as the other folds alone show them.

With its own label among the sums, a row would teach the model to read that label back.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class LabelSums:
    keys: np.ndarray  # (items,), numbered from 0
    row_ids: np.ndarray  # (items,): the row that has each
    labels: Any  # (rows, width), dense or sparse
    folds: np.ndarray  # (rows,)

    def sums(self, is_counted: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
        """Return each key's summed labels over the counted rows that have it, and their number."""
        from scipy.sparse import csr_array

        kept = slice(None) if is_counted is None else is_counted[self.row_ids]
        keys = self.keys[kept]
        shape = (self.keys.max(initial=0) + 1, len(self.folds))
        members = csr_array((np.ones(len(keys)), (keys, self.row_ids[kept])), shape)
        return members @ self.labels, np.bincount(keys, minlength=shape[0])

    def out_of_fold(self) -> Iterator[tuple[np.ndarray, Any, np.ndarray]]:
        """Yield, for each fold, a mask of its rows and the `sums` of all the other folds."""
        for fold in np.unique(self.folds):
            is_inside = self.folds == fold
            yield is_inside, *self.sums(~is_inside)
