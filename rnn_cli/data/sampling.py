"""One rule for every split: validation rows, held-out test rows and folds.

Each class is cut into consecutive runs, and the runs are dealt out at random. Neighbouring rows
are often about one subject (IMDB's are about one film), so they stay on one side and cannot
flatter a score. There are many runs, so a file sorted by date or by length is still sampled fairly.

What is dealt is not rows but their families, which `families.py` finds.
"""

import math
from itertools import chain
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.groups import in_large_group, mostly_in_large_groups

RUNS_PER_CLASS = 50
FOLDS = 10


def hold_out(examples: Examples, share: float, seed: int) -> np.ndarray:
    """A mask of that share of each class. Every class keeps at least one family."""
    if not (share and len(examples)):
        return np.zeros(len(examples), bool)
    split_groups = examples.split_groups
    sizes = np.bincount(split_groups)
    # One huge family would be most of the score, so it is learnt.
    is_learnt = np.zeros(len(sizes), bool)
    if not mostly_in_large_groups(split_groups):
        is_learnt[split_groups[in_large_group(split_groups)]] = True
    classes = _class_counts(examples)
    rows_left = classes.sum(axis=0)
    is_held = np.zeros(len(sizes), bool)
    owed = 0.0  # carried over, so that rounding in small classes does not add up
    for dealt in _dealt_classes(classes, seed):
        dealt = dealt[~is_learnt[dealt]]
        owed += share * sizes[dealt].sum()
        room = math.ceil(share * sizes[dealt].sum())
        for family in dealt.tolist():
            if room <= 0 or owed <= 0.5:
                break
            cells = slice(*classes.indptr[family : family + 2])
            own = classes.indices[cells]
            if sizes[family] < 2 * owed and (rows_left[own] > classes.data[cells]).all():
                is_held[family] = True
                rows_left[own] -= classes.data[cells]
                owed -= sizes[family]
                room -= sizes[family]
    return is_held[split_groups]


def newest(examples: Examples, share: float, by_family: bool) -> np.ndarray:
    """A mask of about that share. Rows of one time stay together, and undated ones are oldest."""
    times = np.array([np.nan if info.time is None else info.time for info in examples.info])
    if by_family:  # each is as old as its first row
        firsts = np.full(len(examples), np.nan)
        np.fmin.at(firsts, examples.split_groups, times)
        times = firsts[examples.split_groups]
    times[np.isnan(times)] = -np.inf
    _, ranks, sizes = np.unique(times, return_inverse=True, return_counts=True)
    if not share or len(sizes) < 2:
        return np.zeros(len(examples), bool)
    rows_after = len(examples) - np.cumsum(sizes)[:-1]
    return ranks > np.abs(rows_after - share * len(examples)).argmin()


def folds(examples: Examples, seed: int, count: int = FOLDS) -> np.ndarray:
    """A fold number for each row. One that was given its fold keeps it."""
    if not len(examples):
        return np.zeros(0, np.int64)
    sizes = np.bincount(examples.split_groups)
    numbers = np.zeros(len(sizes), np.int64)
    for index, dealt in enumerate(_dealt_classes(_class_counts(examples), seed)):
        rows_before = np.cumsum(sizes[dealt]) - sizes[dealt]
        first = index if len(dealt) < count else 0  # or tiny classes would all crowd into fold 0
        numbers[dealt] = (first + rows_before * count // sizes[dealt].sum()) % count
    by_row = zip(examples.info, numbers[examples.split_groups].tolist(), strict=True)
    return np.array([fold if info.fold is None else info.fold for info, fold in by_row], np.int64)


def _class_counts(examples: Examples) -> Any:
    """Sparse (families, classes): the rows of each. Rows without a class make one too."""
    from scipy.sparse import csr_array

    strata = [names or ("",) for names in examples.target.strata()]
    names = list(chain.from_iterable(strata))
    columns = {name: column for column, name in enumerate(sorted(set(names)))}
    row_ids = np.repeat(examples.split_groups, list(map(len, strata)))
    return csr_array((np.ones(len(names), np.int64), (row_ids, [columns[name] for name in names])))


def _dealt_classes(classes: Any, seed: int) -> list[np.ndarray]:
    """Each class's families, its runs shuffled.

    A family of several classes goes with the one of which it holds the largest share.
    """
    cells = classes.tocoo()
    shares = cells.data / classes.sum(axis=0)[cells.col]
    class_of = cells.col[np.lexsort((-shares, cells.row))[classes.indptr[:-1]]]
    by_class = np.argsort(class_of, kind="stable")
    members = np.split(by_class, np.flatnonzero(np.diff(class_of[by_class])) + 1)

    # All classes share one shuffle, so that what is near in the file stays together across them.
    rank = np.random.default_rng(seed).permutation(RUNS_PER_CLASS)
    dealt = []
    for split_groups in sorted(members, key=lambda split_groups: split_groups[0]):
        runs = np.arange(len(split_groups)) * RUNS_PER_CLASS // len(split_groups)
        dealt.append(split_groups[np.argsort(rank[runs], kind="stable")])
    return dealt
