"""One rule for every split: validation rows, held-out test rows and evidence folds.

Each class is cut into consecutive runs, and the runs are dealt out at random. Neighbouring rows
are often about one subject (IMDB's are about one film), so they stay on one side and cannot
flatter a score. There are many runs, so a file sorted by date or by length is still sampled fairly.
"""

from collections import Counter, defaultdict

import numpy as np

from rnn_cli.data.examples import Examples

RUNS_PER_CLASS = 50
FOLDS = 10


def hold_out(examples: Examples, share: float, seed: int) -> np.ndarray:
    """A mask of that share of each class. Every class keeps at least one row."""
    held = np.zeros(len(examples), bool)
    owed = 0.0  # carried over, so that rounding in small classes does not add up
    for rows in _dealt_classes(examples, seed):
        owed += share * len(rows)
        count = min(max(round(owed), 0), int(np.ceil(share * len(rows))), len(rows) - 1)
        held[rows[:count]] = True
        owed -= count
    return held


def folds(examples: Examples, seed: int) -> np.ndarray:
    """A fold number for each row."""
    numbers = np.zeros(len(examples), np.int64)
    for rows in _dealt_classes(examples, seed):
        numbers[rows] = np.arange(len(rows)) * FOLDS // len(rows)
    return numbers


def _dealt_classes(examples: Examples, seed: int) -> list[np.ndarray]:
    """Each class's rows with its runs shuffled. A multi-label row goes with its rarest label."""
    counts = Counter(label for labels in examples.labels for label in labels)
    classes = defaultdict(list)
    for row, labels in enumerate(examples.labels):
        classes[min(labels, key=lambda label: (counts[label], label), default="")].append(row)
    # All classes share one shuffle, so that what is near in the file stays together across them.
    rank = np.random.default_rng(seed).permutation(RUNS_PER_CLASS)
    dealt = []
    for rows in classes.values():
        runs = np.arange(len(rows)) * RUNS_PER_CLASS // len(rows)
        dealt.append(np.array(rows)[np.argsort(rank[runs], kind="stable")])
    return dealt
