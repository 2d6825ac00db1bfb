"""Grows one oblivious tree: all nodes of a level ask the same question, as CatBoost's do.

Such a tree is a few comparisons and a look-up, which any runtime can do.
"""

from functools import cache

import numpy as np

from rnn_cli.kernels.compiling import Kernel, compiled

BINS = 64


def grow_tree(
    bins: np.ndarray, slopes: np.ndarray, candidates: np.ndarray, penalty: float
) -> np.ndarray:
    """Returns (levels, [feature, the last bin that goes left]).

    bins: (features, rows), each below `BINS`.
    slopes: (rows, outputs, [first derivative, second]).
    candidates: (levels, some), the features that each level may ask about.
    """
    levels = len(candidates)
    splits = np.zeros((levels, 2), np.int64)
    leaves = np.zeros(len(slopes), np.int64)
    sums = np.empty((2 ** (levels - 1), BINS, 2 * slopes.shape[1]), np.float32)
    by_row = np.ascontiguousarray(slopes, np.float32).reshape(len(slopes), -1)
    _kernel()(
        np.ascontiguousarray(bins),
        by_row,
        candidates,
        penalty,
        leaves,
        sums,
        np.empty(BINS),
        splits,
    )
    return splits


@cache
def _kernel() -> Kernel:
    return compiled("trees", _grow)[0]


def _grow(
    bins: np.ndarray,
    slopes: np.ndarray,
    candidates: np.ndarray,
    penalty: float,
    leaves: np.ndarray,
    sums: np.ndarray,
    gains: np.ndarray,
    splits: np.ndarray,
) -> None:
    rows, width = slopes.shape
    for level in range(len(candidates)):
        best_gain = -1.0
        for feature in candidates[level]:
            sums[: 1 << level] = 0
            own_bins = bins[feature]
            for row in range(rows):
                for at in range(width):
                    sums[leaves[row], own_bins[row], at] += slopes[row, at]

            gains[:] = 0
            for leaf in range(1 << level):
                left = sums[leaf]
                for cut in range(1, BINS):
                    for at in range(width):
                        left[cut, at] += left[cut - 1, at]
                for cut in range(BINS - 1):
                    for at in range(0, width, 2):
                        right_slope = left[-1, at] - left[cut, at]
                        right_curvature = left[-1, at + 1] - left[cut, at + 1]
                        gains[cut] += left[cut, at] ** 2 / (left[cut, at + 1] + penalty)
                        gains[cut] += right_slope**2 / (right_curvature + penalty)
            for cut in range(BINS - 1):
                if gains[cut] > best_gain:
                    best_gain = gains[cut]
                    splits[level, 0] = feature
                    splits[level, 1] = cut
        for row in range(rows):
            leaves[row] = 2 * leaves[row] + (bins[splits[level, 0], row] > splits[level, 1])
