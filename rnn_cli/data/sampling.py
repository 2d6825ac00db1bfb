"""Stratified, grouped sampling of validation rows, test rows and folds.

Each class is cut into consecutive runs, and the runs are dealt out at random. Neighbouring rows
are often about one subject (IMDB's are about one film), so they stay on one side and cannot
flatter a score. There are many runs, so a file sorted by date or by length is still sampled fairly.

The unit of sampling is a split group, which `split_groups.py` finds, and not a row.
"""

import math
from itertools import chain
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.groups import in_large_group, mostly_in_large_groups

RUNS_PER_CLASS = 50
FOLDS = 10


def hold_out(examples: Examples, fraction: float, seed: int) -> np.ndarray:
    """Return a mask that holds out a fraction of each class. Every class keeps a group."""
    if not (fraction and len(examples)):
        return np.zeros(len(examples), bool)
    split_groups = examples.split_groups
    sizes = np.bincount(split_groups)
    # One huge group would dominate the score, so it stays in training.
    stays_in_train = np.zeros(len(sizes), bool)
    if not mostly_in_large_groups(split_groups):
        stays_in_train[split_groups[in_large_group(split_groups)]] = True
    classes = _class_counts(examples)
    rows_left = classes.sum(axis=0)
    is_held = np.zeros(len(sizes), bool)
    owed = 0.0  # carried over, so that rounding in small classes does not add up
    for dealt in _shuffled_groups_by_class(classes, seed):
        dealt = dealt[~stays_in_train[dealt]]
        owed += fraction * sizes[dealt].sum()
        room = math.ceil(fraction * sizes[dealt].sum())
        for group in dealt.tolist():
            if room <= 0 or owed <= 0.5:
                break
            cells = slice(*classes.indptr[group : group + 2])
            group_classes = classes.indices[cells]
            if sizes[group] < 2 * owed and (rows_left[group_classes] > classes.data[cells]).all():
                is_held[group] = True
                rows_left[group_classes] -= classes.data[cells]
                owed -= sizes[group]
                room -= sizes[group]
    return is_held[split_groups]


def newest(examples: Examples, fraction: float, by_group: bool) -> np.ndarray:
    """Return a mask of about the newest `fraction`. Ties stay together; undated rows are oldest."""
    times = np.array([np.nan if info.time is None else info.time for info in examples.info])
    if by_group:  # each is as old as its first row
        firsts = np.full(len(examples), np.nan)
        np.fmin.at(firsts, examples.split_groups, times)
        times = firsts[examples.split_groups]
    times[np.isnan(times)] = -np.inf
    _, ranks, sizes = np.unique(times, return_inverse=True, return_counts=True)
    if not fraction or len(sizes) < 2:
        return np.zeros(len(examples), bool)
    rows_after = len(examples) - np.cumsum(sizes)[:-1]
    return ranks > np.abs(rows_after - fraction * len(examples)).argmin()


def folds(examples: Examples, seed: int, count: int = FOLDS) -> np.ndarray:
    """Assign each row a stratified fold, keeping groups together. A row's given fold is kept."""
    if not len(examples):
        return np.zeros(0, np.int64)
    sizes = np.bincount(examples.split_groups)
    group_folds = np.zeros(len(sizes), np.int64)
    for index, dealt in enumerate(_shuffled_groups_by_class(_class_counts(examples), seed)):
        rows_before = np.cumsum(sizes[dealt]) - sizes[dealt]
        first = index if len(dealt) < count else 0  # or tiny classes would all crowd into fold 0
        group_folds[dealt] = (first + rows_before * count // sizes[dealt].sum()) % count
    by_row = zip(examples.info, group_folds[examples.split_groups].tolist(), strict=True)
    return np.array([fold if info.fold is None else info.fold for info, fold in by_row], np.int64)


def _class_counts(examples: Examples) -> Any:
    """Count each group's rows per class, as a sparse matrix. Rows without a class form one too."""
    from scipy.sparse import csr_array

    strata = [names or ("",) for names in examples.target.strata()]
    names = list(chain.from_iterable(strata))
    columns = {name: column for column, name in enumerate(sorted(set(names)))}
    row_ids = np.repeat(examples.split_groups, list(map(len, strata)))
    return csr_array((np.ones(len(names), np.int64), (row_ids, [columns[name] for name in names])))


def _shuffled_groups_by_class(classes: Any, seed: int) -> list[np.ndarray]:
    """Return each class's groups, with their consecutive runs shuffled.

    A group of several classes goes with the class of which it holds the largest fraction.
    """
    cells = classes.tocoo()
    fractions = cells.data / classes.sum(axis=0)[cells.col]
    class_of = cells.col[np.lexsort((-fractions, cells.row))[classes.indptr[:-1]]]
    by_class = np.argsort(class_of, kind="stable")
    members = np.split(by_class, np.flatnonzero(np.diff(class_of[by_class])) + 1)

    # All classes share one shuffle, so that what is near in the file stays together across them.
    rank = np.random.default_rng(seed).permutation(RUNS_PER_CLASS)
    dealt = []
    for split_groups in sorted(members, key=lambda split_groups: split_groups[0]):
        runs = np.arange(len(split_groups)) * RUNS_PER_CLASS // len(split_groups)
        dealt.append(split_groups[np.argsort(rank[runs], kind="stable")])
    return dealt
