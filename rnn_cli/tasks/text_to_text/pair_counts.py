"""An n-gram model of aligned pairs, which remembers what a small network cannot.

A pair is one output token, with the source tokens that attention has passed since the last one:
"PH" with F. This is the classic model of pronunciation (Bisani and Ney 2008), here with the
network's own alignment. Pairs and their n-grams are known only by their hashes.
"""

from typing import NamedTuple, Self

import numpy as np

from rnn_cli.text.ragged import Ragged

ORDER = 6
MIX = np.uint64(0x9E3779B97F4A7C15)
# For a text's start: the hash of the last 0, 1, ... pairs.
FIRST_HISTORY = np.arange(ORDER, dtype=np.uint64)
UNSEEN = 1e-5  # the probability of a pair, where no count speaks for it
MAX_SOURCE_SPAN = 4  # source tokens in a pair. Of more, the last ones count


def combine_hashes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    product = (first.astype(np.uint64) + np.uint64(1)) * MIX
    return (product ^ (product >> 29)) * MIX + second.astype(np.uint64)


def source_span_hashes(sources: np.ndarray, passed: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """Hash each row's source ids from `passed` up to `reached`, which are (rows, any)."""
    hashes = np.zeros(passed.shape, np.uint64)
    for back in range(MAX_SOURCE_SPAN):
        indices = reached - 1 - back
        ids = np.take_along_axis(sources, np.maximum(indices, 0), axis=1)
        hashes = combine_hashes(hashes, np.where(indices >= passed, ids, 0))
    return hashes


class JointNgramModel(NamedTuple):
    """With Kneser-Ney smoothing, stored as each n-gram's probability and its backoff weight."""

    keys: np.ndarray  # sorted
    values: np.ndarray  # (keys, [its probability as an n-gram, what it leaves as a history])

    @classmethod
    def fit(cls, pairs: Ragged) -> Self:
        """Count the n-grams of aligned pairs, and smooth them by Kneser-Ney."""
        is_first = np.zeros(len(pairs.values), bool)
        is_first[pairs.starts] = True
        histories = [np.zeros_like(pairs.values)]
        for order in range(1, ORDER):
            before = np.roll(combine_hashes(histories[-1], pairs.values), 1)
            histories.append(np.where(is_first, FIRST_HISTORY[order], before))

        keys = []
        values = []
        indices = np.arange(len(pairs.values))
        for history in reversed(histories):
            # Beneath a longer n-gram, one counts once for each pair that it has followed.
            grams = combine_hashes(history[indices], pairs.values[indices])
            grams, firsts, counts = np.unique(grams, return_index=True, return_counts=True)
            indices = indices[firsts]
            contexts, row_ids = np.unique(history[indices], return_inverse=True)
            once, twice = np.bincount(counts, minlength=3)[1:3] + 1
            discount = once / (once + 2 * twice)
            totals = np.bincount(row_ids, counts)
            keys += [grams, contexts]
            values.append(np.outer((counts - discount) / totals[row_ids], [1, 0]))
            values.append(np.outer(discount * np.bincount(row_ids) / totals, [0, 1]))
        distinct, row_ids = np.unique(np.concatenate(keys), return_inverse=True)
        columns = [np.bincount(row_ids, column) for column in np.vstack(values).T]
        return cls(distinct, np.column_stack(columns).astype(np.float16))

    def lookup(self, hashes: np.ndarray) -> np.ndarray:
        """Return each hash's probability and backoff weight, with zeros for an unseen one."""
        indices = np.minimum(self.keys.searchsorted(hashes), len(self.keys) - 1)
        is_known = (self.keys[indices] == hashes)[..., None]
        return np.where(is_known, self.values[indices], 0).astype(np.float32)

    def log_probabilities(self, histories: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Return the log-probability of each row's pairs after its history, as (rows, pairs)."""
        backoff = self.lookup(histories)[..., 1]
        probabilities: np.ndarray = np.full(pairs.shape, UNSEEN, np.float32)
        is_seen = np.ones(pairs.shape, bool)
        for order in range(ORDER):
            discounted = np.zeros(pairs.shape, np.float32)
            discounted[is_seen] = self.lookup(
                combine_hashes(histories[:, order, None], pairs)[is_seen]
            )[:, 0]
            is_seen = discounted > 0  # or no longer n-gram can have been
            probabilities = (
                discounted
                + np.where(backoff[:, order, None] > 0, backoff[:, order, None], 1) * probabilities
            )
        return np.log(probabilities)


def extend_histories(histories: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Append each row's pair to its history."""
    return np.pad(combine_hashes(histories[:, :-1], pairs[:, None]), [(0, 0), (1, 0)])
