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
LONGEST_STRETCH = 4  # source tokens in a pair. Of more, the last ones count


def mixed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    product = (first.astype(np.uint64) + np.uint64(1)) * MIX
    return (product ^ (product >> 29)) * MIX + second.astype(np.uint64)


def stretch_hashes(sources: np.ndarray, passed: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """Of each row's source ids from `passed` up to `reached`. Those are (rows, any)."""
    hashes = np.zeros(passed.shape, np.uint64)
    for back in range(LONGEST_STRETCH):
        places = reached - 1 - back
        ids = np.take_along_axis(sources, np.maximum(places, 0), axis=1)
        hashes = mixed(hashes, np.where(places >= passed, ids, 0))
    return hashes


class PairCounts(NamedTuple):
    """With Kneser-Ney smoothing, as each n-gram's own share and what it leaves to shorter ones."""

    keys: np.ndarray  # sorted
    values: np.ndarray  # (keys, [its probability as an n-gram, what it leaves as a history])

    @classmethod
    def counted(cls, pairs: Ragged) -> Self:
        is_first = np.zeros(len(pairs.values), bool)
        is_first[pairs.starts] = True
        histories = [np.zeros_like(pairs.values)]
        for order in range(1, ORDER):
            before = np.roll(mixed(histories[-1], pairs.values), 1)
            histories.append(np.where(is_first, FIRST_HISTORY[order], before))

        keys = []
        values = []
        places = np.arange(len(pairs.values))
        for history in reversed(histories):
            # Beneath a longer n-gram, one counts once for each pair that it has followed.
            grams = mixed(history[places], pairs.values[places])
            grams, firsts, counts = np.unique(grams, return_index=True, return_counts=True)
            places = places[firsts]
            contexts, owners = np.unique(history[places], return_inverse=True)
            once, twice = np.bincount(counts, minlength=3)[1:3] + 1
            discount = once / (once + 2 * twice)
            totals = np.bincount(owners, counts)
            keys += [grams, contexts]
            values.append(np.outer((counts - discount) / totals[owners], [1, 0]))
            values.append(np.outer(discount * np.bincount(owners) / totals, [0, 1]))
        distinct, owners = np.unique(np.concatenate(keys), return_inverse=True)
        columns = [np.bincount(owners, column) for column in np.vstack(values).T]
        return cls(distinct, np.column_stack(columns).astype(np.float16))

    def look_up(self, hashes: np.ndarray) -> np.ndarray:
        """(..., 2). A history that was never seen leaves everything to a shorter one."""
        places = np.minimum(self.keys.searchsorted(hashes), len(self.keys) - 1)
        is_known = (self.keys[places] == hashes)[..., None]
        return np.where(is_known, self.values[places], 0).astype(np.float32)

    def log_probabilities(self, histories: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """(rows, pairs), of each row's pairs after its history, which is (rows, ORDER)."""
        left = self.look_up(histories)[..., 1]
        probabilities: np.ndarray = np.full(pairs.shape, UNSEEN, np.float32)
        is_seen = np.ones(pairs.shape, bool)
        for order in range(ORDER):
            own = np.zeros(pairs.shape, np.float32)
            own[is_seen] = self.look_up(mixed(histories[:, order, None], pairs)[is_seen])[:, 0]
            is_seen = own > 0  # or no longer n-gram can have been
            probabilities = (
                own + np.where(left[:, order, None] > 0, left[:, order, None], 1) * probabilities
            )
        return np.log(probabilities)


def extended(histories: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The histories, once each row has had its pair."""
    return np.pad(mixed(histories[:, :-1], pairs[:, None]), [(0, 0), (1, 0)])
