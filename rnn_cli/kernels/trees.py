"""Grow one oblivious tree, in which all nodes of a level share one split, as in CatBoost.

Such a tree is a few comparisons and a look-up, which any runtime can do.
"""

from functools import cache

import numpy as np

from rnn_cli.kernels.compiling import Kernel, compiled

BINS = 64


def grow_tree(
    bins: np.ndarray, grad_hess: np.ndarray, candidates: np.ndarray, penalty: float
) -> np.ndarray:
    """Choose a tree's splits, as (levels, [feature, the last bin that goes left]).

    bins: (features, rows), each below `BINS`.
    grad_hess: (rows, outputs, [gradient, Hessian]).
    candidates: (levels, some), the features that each level may split on.
    """
    levels = len(candidates)
    splits = np.zeros((levels, 2), np.int64)
    leaves = np.zeros(len(grad_hess), np.uint8)
    sums = np.empty((2 ** (levels - 1), BINS, 2), np.float32)
    by_output = np.ascontiguousarray(grad_hess.swapaxes(0, 1), np.float32)
    _kernel()(
        np.ascontiguousarray(bins),
        by_output,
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
    grad_hess: np.ndarray,
    candidates: np.ndarray,
    penalty: float,
    leaves: np.ndarray,
    sums: np.ndarray,
    gains: np.ndarray,
    splits: np.ndarray,
) -> None:
    """Fill `splits` with each level's feature and bin of highest second-order gain."""
    rows = len(leaves)
    for level in range(len(candidates)):
        best_gain = -1.0
        for feature in candidates[level]:
            feature_bins = bins[feature]
            gains[:] = 0
            for output in range(len(grad_hess)):
                output_grad_hess = grad_hess[output]
                sums[: 1 << level] = 0
                for row in range(rows):
                    leaf = leaves[row]
                    row_bin = feature_bins[row]
                    sums[leaf, row_bin, 0] += output_grad_hess[row, 0]
                    sums[leaf, row_bin, 1] += output_grad_hess[row, 1]

                for left in sums[: 1 << level]:
                    for cut in range(1, BINS):
                        left[cut, 0] += left[cut - 1, 0]
                        left[cut, 1] += left[cut - 1, 1]
                    for cut in range(BINS - 1):
                        right_gradient = left[-1, 0] - left[cut, 0]
                        right_hessian = left[-1, 1] - left[cut, 1]
                        gains[cut] += left[cut, 0] ** 2 / (left[cut, 1] + penalty)
                        gains[cut] += right_gradient**2 / (right_hessian + penalty)
            for cut in range(BINS - 1):
                if gains[cut] > best_gain:
                    best_gain = gains[cut]
                    splits[level, 0] = feature
                    splits[level, 1] = cut
        for row in range(rows):
            leaves[row] = 2 * leaves[row] + (bins[splits[level, 0], row] > splits[level, 1])
