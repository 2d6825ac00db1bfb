"""Gradient boosting of oblivious trees, under a task's own loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rnn_cli.linear.base import MemberData

TREE_DEPTH = 6
LEARNING_RATE = 0.06
L2_PENALTY = 10.0
MAX_TREES = 600
MAX_WORK = 1_000_000_000  # rows times features times outputs, over all trees
PATIENCE = 40
MAX_ROWS_PER_TREE = 16_000
NEWTON_STEPS = 12


class Forest(NamedTuple):
    features: np.ndarray  # (trees, levels)
    thresholds: np.ndarray  # (trees, levels)
    leaves: np.ndarray  # (trees, 2 ** levels, outputs)

    @property
    def place_values(self) -> np.ndarray:
        """Powers of two, since a tree's comparisons are the binary digits of its leaf's index."""
        return 2 ** np.arange(self.features.shape[1], dtype=np.float32)[::-1]

    def logits(self, values: np.ndarray) -> np.ndarray:
        logits = np.zeros((len(values), self.leaves.shape[2]), np.float32)
        for features, thresholds, leaves in zip(*self, strict=True):
            logits += leaves[((values[:, features] > thresholds) @ self.place_values).astype(int)]
        return logits


def fit_base_margin(
    data: MemberData, member_logits: Sequence[np.ndarray]
) -> tuple[list[float], np.ndarray, np.ndarray]:
    """Fit the members' coefficients and a bias by Newton's method, as the trees' base margin.

    Also returns the out-of-fold logits that those give.
    """
    targets = data.task.hard_targets(data.rows)
    weights = data.row_weights[:, None]
    coefficients = np.zeros(len(member_logits))
    bias = np.zeros(targets.shape[1])
    logits = np.zeros(targets.shape)
    for _ in range(NEWTON_STEPS):
        gradient, hessian = data.task.grad_hess(targets, logits)
        step = -0.7 * (weights * gradient).sum(axis=0) / ((weights * hessian).sum(axis=0) + 1)
        bias += step.clip(-1, 1)
        logits += step.clip(-1, 1)
        for number, logits_of_member in enumerate(member_logits):
            gradient, hessian = data.task.grad_hess(targets, logits)
            centred = logits_of_member - logits_of_member.mean(axis=0)
            change = -(weights * gradient * centred).sum() / (
                (weights * hessian * centred**2).sum() + 1
            )
            change = max(change, -coefficients[number])
            coefficients[number] += change
            bias -= change * logits_of_member.mean(axis=0)
            logits += change * centred
    return coefficients.tolist(), bias, logits.astype(np.float32)


def boost(data: MemberData, values: np.ndarray, base_margin: np.ndarray) -> Forest:
    """Fit boosted trees, stopping early on one fold, then refit the leaves on all rows."""
    from rnn_cli.kernels.trees import BINS, grow_tree

    assert data.folds is not None
    targets = data.task.hard_targets(data.rows)
    edges = np.quantile(values, np.arange(1, BINS) / BINS, axis=0, method="lower").T
    edges = (edges + 1e-4).astype(np.float32)  # so that no runtime's rounding moves a row
    bins = np.array(list(map(np.searchsorted, edges, values.T)), np.uint8)  # (features, rows)

    def weighted_grad_hess(logits: np.ndarray) -> np.ndarray:
        return (
            np.stack(data.task.grad_hess(targets, logits), axis=2) * data.row_weights[:, None, None]
        )

    rng = np.random.default_rng(0)
    is_held = (data.folds == data.folds.max()) & (data.folds != data.folds.min())
    train_rows = np.flatnonzero(~is_held)
    sample_size = min(-(-len(train_rows) // 2), MAX_ROWS_PER_TREE)
    max_trees = min(MAX_TREES, MAX_WORK // (sample_size * len(bins) * targets.shape[1]) + 1)
    trees: list[np.ndarray] = []
    losses = [0.0]  # on the held rows, from that of the start
    logits = base_margin.copy()
    while len(trees) < max_trees and len(trees) - np.argmin(losses) < PATIENCE:
        grad_hess = weighted_grad_hess(logits)
        sample = rng.choice(train_rows, sample_size, replace=False)
        candidates = rng.integers(len(bins), size=(TREE_DEPTH, -(-len(bins) // 2)))
        sampled_bins = bins.take(sample, axis=1)
        trees.append(
            grow_tree(sampled_bins, grad_hess.take(sample, axis=0), candidates, L2_PENALTY)
        )
        leaf_ids = _leaf_ids(bins, trees[-1])
        step = _leaf_values(leaf_ids[train_rows], grad_hess[train_rows])[leaf_ids]
        logits += step
        change = step * (grad_hess[..., 0] + step * grad_hess[..., 1] / 2)
        losses.append(losses[-1] + change[is_held].sum())

    kept = np.array(trees[: max(int(np.argmin(losses)), 1)])
    leaves = []
    logits = base_margin.copy()
    for tree in kept:
        leaf_ids = _leaf_ids(bins, tree)
        leaves.append(_leaf_values(leaf_ids, weighted_grad_hess(logits)))
        logits += leaves[-1][leaf_ids]
    return Forest(kept[..., 0], edges[kept[..., 0], kept[..., 1]], np.array(leaves, np.float32))


def _leaf_ids(bins: np.ndarray, tree: np.ndarray) -> np.ndarray:
    numbers = np.zeros(bins.shape[1], np.uint8)
    for feature, cut in tree.tolist():
        numbers = 2 * numbers + (bins[feature] > cut)
    return numbers


def _leaf_values(leaf_ids: np.ndarray, grad_hess: np.ndarray) -> np.ndarray:
    """Return a shrunken Newton step for each leaf, as (leaves, outputs)."""
    columns = grad_hess.reshape(len(grad_hess), -1).T
    sums = np.array([np.bincount(leaf_ids, column, 2**TREE_DEPTH) for column in columns]).T
    return -LEARNING_RATE * sums[:, ::2] / (sums[:, 1::2] + L2_PENALTY)
