"""A linear SVM for each class against the rest, sixteen classes in each pass over the data.

It is liblinear's dual coordinate descent on the squared hinge loss (Hsieh et al. 2008). That
library takes one class at a time, and on many classes would cost more than the network does.
"""

from functools import cache
from typing import Any

import numpy as np

from rnn_cli.kernels.compiling import Kernel, compiled
from rnn_cli.kernels.simd import LANES, aligned_empty, aligned_zeros, if_less, load, store, zeros
from rnn_cli.system.threads import run_in_threads

MAX_PASSES = 40
TOLERANCE = 0.05


def fit_svm(features: Any, is_positive: np.ndarray, row_costs: np.ndarray) -> np.ndarray:
    """Fit one-vs-rest SVMs on a CSR matrix, and return their (columns, classes) weights."""
    (rows, columns) = features.shape
    classes = is_positive.shape[1]
    matrix = (
        features.indptr.astype(np.int64),
        features.indices.astype(np.int32, copy=False),
        features.data.astype(np.float32, copy=False),
    )
    ridges = (0.5 / row_costs).astype(np.float32)
    curvatures = (features.power(2).sum(axis=1) + ridges).astype(np.float32)
    result = np.empty((columns, classes), np.float32)
    one_pass = _kernel()

    def work(block: int) -> None:
        truth = is_positive[:, block * LANES :][:, :LANES]
        signs = aligned_zeros(rows, LANES)
        duals = aligned_zeros(rows, LANES)
        signs[:] = np.where(truth, 1, -1)[:, np.arange(LANES) % truth.shape[1]]
        weights = aligned_zeros(columns, LANES)
        rng = np.random.default_rng(0)
        state = (signs, duals, weights, aligned_empty(1, LANES))
        for _ in range(MAX_PASSES):
            if one_pass(rng.permutation(rows), *matrix, ridges, curvatures, *state) < TOLERANCE:
                break
        result[:, block * LANES :][:, :LANES] = weights[:, : truth.shape[1]]

    run_in_threads(work, -(-classes // LANES))
    return result


@cache
def _kernel() -> Kernel:
    return compiled("linear", _one_pass)[0]


def _one_pass(
    order: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    ridges: np.ndarray,
    curvatures: np.ndarray,
    signs: np.ndarray,
    duals: np.ndarray,
    weights: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """Run one epoch of dual coordinate descent in place, and return the largest gradient."""
    largest = 0.0
    for row in order:
        margins = zeros()
        sign = load(signs, row, 0)
        dual = load(duals, row, 0)
        for index in range(starts[row], starts[row + 1]):
            margins = margins + load(weights, columns[index], 0) * values[index]
        new = dual - (sign * margins - 1.0 + dual * ridges[row]) / curvatures[row]
        new = if_less(new, 0.0, 0.0, new)
        step = (new - dual) * sign
        store(scratch, 0, 0, step)
        size = 0.0
        for lane in range(LANES):
            size = max(size, abs(scratch[0, lane]))
        if size:
            largest = max(largest, size * curvatures[row])
            store(duals, row, 0, new)
            for index in range(starts[row], starts[row + 1]):
                store(
                    weights,
                    columns[index],
                    0,
                    load(weights, columns[index], 0) + step * values[index],
                )
    return largest
