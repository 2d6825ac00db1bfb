"""One rule for every split: validation rows, held-out test rows and folds.

Each class is cut into consecutive runs, and the runs are dealt out at random. Neighbouring rows
are often about one subject (IMDB's are about one film), so they stay on one side and cannot
flatter a score. There are many runs, so a file sorted by date or by length is still sampled fairly.

A text that is repeated goes wherever its first row goes. On both sides, it would give its label
away.
"""

from collections import Counter, defaultdict

import numpy as np

from rnn_cli.data.examples import Examples

RUNS_PER_CLASS = 50
FOLDS = 10


def hold_out(examples: Examples, share: float, seed: int) -> np.ndarray:
    """A mask of that share of each class. Every class keeps at least one text."""
    firsts = _first_rows(examples)
    held = np.zeros(len(examples), bool)
    owed = 0.0  # carried over, so that rounding in small classes does not add up
    for rows in _dealt_classes(examples, firsts, seed):
        owed += share * len(rows)
        count = min(max(round(owed), 0), int(np.ceil(share * len(rows))), len(rows) - 1)
        held[rows[:count]] = True
        owed -= count
    return held[firsts]


def folds(examples: Examples, seed: int, count: int = FOLDS) -> np.ndarray:
    """A fold number for each row. One that was given its fold keeps it."""
    numbers = np.zeros(len(examples), np.int64)
    firsts = _first_rows(examples)
    for rows in _dealt_classes(examples, firsts, seed):
        numbers[rows] = np.arange(len(rows)) * count // len(rows)
    dealt = zip(examples.info, numbers[firsts], strict=True)
    return np.array([fold if info.fold is None else info.fold for info, fold in dealt], np.int64)


def _first_rows(examples: Examples) -> np.ndarray:
    """For each row, the first that has its text."""
    _, firsts, groups = np.unique(examples.hashes, return_index=True, return_inverse=True)
    return firsts[groups]


def _dealt_classes(examples: Examples, firsts: np.ndarray, seed: int) -> list[np.ndarray]:
    """Each class's first rows, its runs shuffled. A text of several labels goes with the rarest."""
    labels_of: dict[int, set[str]] = defaultdict(set)
    for first, labels in zip(firsts.tolist(), examples.target.strata(), strict=True):
        labels_of[first].update(labels)
    counts = Counter(label for labels in labels_of.values() for label in labels)
    classes = defaultdict(list)
    for row, names in labels_of.items():
        classes[min(names, key=lambda label: (counts[label], label), default="")].append(row)
    # All classes share one shuffle, so that what is near in the file stays together across them.
    rank = np.random.default_rng(seed).permutation(RUNS_PER_CLASS)
    dealt = []
    for rows in classes.values():
        runs = np.arange(len(rows)) * RUNS_PER_CLASS // len(rows)
        dealt.append(np.array(rows)[np.argsort(rank[runs], kind="stable")])
    return dealt
