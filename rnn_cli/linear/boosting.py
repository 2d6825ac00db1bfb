"""Gradient boosting of oblivious trees, under a task's own loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rnn_cli.linear.base import LinearData

LEVELS = 6
LEARNING_RATE = 0.06
LEAF_PENALTY = 10.0
MOST_TREES = 600
MOST_WORK = 1_000_000_000  # rows times features times outputs, over all trees
PATIENCE = 40
MOST_ROWS_FOR_A_TREE = 16_000
NEWTON_STEPS = 12


class Forest(NamedTuple):
    features: np.ndarray  # (trees, levels)
    thresholds: np.ndarray  # (trees, levels)
    leaves: np.ndarray  # (trees, 2 ** levels, outputs)

    @property
    def place_values(self) -> np.ndarray:
        """A tree's answers are the binary digits of its leaf's number."""
        return 2 ** np.arange(self.features.shape[1], dtype=np.float32)[::-1]

    def logits(self, values: np.ndarray) -> np.ndarray:
        logits = np.zeros((len(values), self.leaves.shape[2]), np.float32)
        for features, thresholds, leaves in zip(*self, strict=True):
            logits += leaves[((values[:, features] > thresholds) @ self.place_values).astype(int)]
        return logits


def linear_start(
    data: LinearData, paths: Sequence[np.ndarray]
) -> tuple[list[float], np.ndarray, np.ndarray]:
    """Each path's share and a bias, and the logits that those give, out of fold."""
    targets = data.task.plain_targets(data.rows)
    weights = data.row_weights[:, None]
    shares = np.zeros(len(paths))
    bias = np.zeros(targets.shape[1])
    logits = np.zeros(targets.shape)
    for _ in range(NEWTON_STEPS):
        slope, curvature = data.task.slopes(targets, logits)
        step = -0.7 * (weights * slope).sum(axis=0) / ((weights * curvature).sum(axis=0) + 1)
        bias += step.clip(-1, 1)
        logits += step.clip(-1, 1)
        for number, path in enumerate(paths):
            slope, curvature = data.task.slopes(targets, logits)
            centred = path - path.mean(axis=0)
            rise = -(weights * slope * centred).sum() / (
                (weights * curvature * centred**2).sum() + 1
            )
            rise = max(rise, -shares[number])
            shares[number] += rise
            bias -= rise * path.mean(axis=0)
            logits += rise * centred
    return shares.tolist(), bias, logits.astype(np.float32)


def boost(data: LinearData, values: np.ndarray, start: np.ndarray) -> Forest:
    """One fold tells when to stop adding trees. Their leaves are then fitted to every row."""
    from rnn_cli.kernels.trees import BINS, grow_tree

    assert data.folds is not None
    targets = data.task.plain_targets(data.rows)
    edges = np.quantile(values, np.arange(1, BINS) / BINS, axis=0, method="lower").T
    edges = (edges + 1e-4).astype(np.float32)  # so that no runtime's rounding moves a row
    bins = np.array(list(map(np.searchsorted, edges, values.T)), np.uint8)  # (features, rows)

    def slopes_at(logits: np.ndarray) -> np.ndarray:
        return np.stack(data.task.slopes(targets, logits), axis=2) * data.row_weights[:, None, None]

    rng = np.random.default_rng(0)
    is_held = (data.folds == data.folds.max()) & (data.folds != data.folds.min())
    learnt = np.flatnonzero(~is_held)
    sample_size = min(-(-len(learnt) // 2), MOST_ROWS_FOR_A_TREE)
    most = min(MOST_TREES, MOST_WORK // (sample_size * len(bins) * targets.shape[1]) + 1)
    trees: list[np.ndarray] = []
    losses = [0.0]  # on the held rows, from that of the start
    logits = start.copy()
    while len(trees) < most and len(trees) - np.argmin(losses) < PATIENCE:
        slopes = slopes_at(logits)
        sample = rng.choice(learnt, sample_size, replace=False)
        candidates = rng.integers(len(bins), size=(LEVELS, -(-len(bins) // 2)))
        sampled_bins = bins.take(sample, axis=1)
        trees.append(grow_tree(sampled_bins, slopes.take(sample, axis=0), candidates, LEAF_PENALTY))
        places = _leaf_numbers(bins, trees[-1])
        step = _leaf_values(places[learnt], slopes[learnt])[places]
        logits += step
        change = step * (slopes[..., 0] + step * slopes[..., 1] / 2)
        losses.append(losses[-1] + change[is_held].sum())

    kept = np.array(trees[: max(int(np.argmin(losses)), 1)])
    leaves = []
    logits = start.copy()
    for tree in kept:
        places = _leaf_numbers(bins, tree)
        leaves.append(_leaf_values(places, slopes_at(logits)))
        logits += leaves[-1][places]
    return Forest(kept[..., 0], edges[kept[..., 0], kept[..., 1]], np.array(leaves, np.float32))


def _leaf_numbers(bins: np.ndarray, tree: np.ndarray) -> np.ndarray:
    numbers = np.zeros(bins.shape[1], np.uint8)
    for feature, cut in tree.tolist():
        numbers = 2 * numbers + (bins[feature] > cut)
    return numbers


def _leaf_values(places: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """(leaves, outputs): a short Newton step for each."""
    columns = slopes.reshape(len(slopes), -1).T
    sums = np.array([np.bincount(places, column, 2**LEVELS) for column in columns]).T
    return -LEARNING_RATE * sums[:, ::2] / (sums[:, 1::2] + LEAF_PENALTY)
