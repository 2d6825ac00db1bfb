"""Count n-grams in a hash table, which is several times as fast as sorting them."""

from functools import cache

import numpy as np

from rnn_cli.kernels.compiling import Kernel, compiled


def count_out_of_fold(
    keys: np.ndarray, lengths: np.ndarray, encoded_labels: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum the labels of the texts that hold each key, in all and out of fold.

    keys: (positions,) evenly spread uint64, text after text.
    encoded_labels: (texts, labels) of 0 or 1.
    Returns the distinct keys, their sums, and each position's sums over the other folds.
    """
    index_keys, count = _kernels()
    slots = np.zeros(1 << (len(keys) * 5 // 4 + 1).bit_length(), np.int32)
    distinct = np.empty_like(keys)
    key_ids = np.empty(len(keys), np.int32)
    distinct = distinct[: index_keys(keys, slots, distinct, key_ids)].copy()
    del slots

    starts = np.concatenate([[0], np.cumsum(lengths)])
    kind = np.uint16 if len(lengths) < 2**16 else np.uint32
    sums = np.zeros((len(distinct), encoded_labels.shape[1]), kind)
    others = np.empty((len(keys), sums.shape[1]), kind)
    last_text = np.full(len(sums), -1, np.int32)
    order = np.argsort(folds, kind="stable")
    bounds = np.searchsorted(folds[order], np.arange(folds.max() + 2))
    count(key_ids, starts, encoded_labels.astype(kind), order, bounds, last_text, sums, others)
    return distinct, sums, others


@cache
def _kernels() -> list[Kernel]:
    return compiled("counting", _index_keys, _count)


def _index_keys(
    keys: np.ndarray, slots: np.ndarray, distinct: np.ndarray, key_ids: np.ndarray
) -> int:
    """Give each distinct key an id by open addressing, and return their count.

    A slot holds a key's id plus 1, and 0 while it is free.
    """
    count = 0
    last = len(slots) - 1
    for position, key in enumerate(keys):
        slot = np.int64(key >> np.uint64(24)) & last
        while slots[slot] and distinct[slots[slot] - 1] != key:
            slot = (slot + 1) & last
        if not slots[slot]:
            distinct[count] = key
            count += 1
            slots[slot] = count
        key_ids[position] = slots[slot] - 1
    return count


def _count(
    key_ids: np.ndarray,
    starts: np.ndarray,
    encoded_labels: np.ndarray,
    order: np.ndarray,  # the texts, fold after fold
    bounds: np.ndarray,  # of the folds in it
    last_text: np.ndarray,
    sums: np.ndarray,
    others: np.ndarray,
) -> None:
    """Fill in each key's label sums, and each position's sums over the other folds.

    A position's count is that of the folds before its own, plus that of the folds after it.
    """
    width = sums.shape[1]
    for fold in range(len(bounds) - 1):
        texts = order[bounds[fold] : bounds[fold + 1]]
        for text in texts:
            for position in range(starts[text], starts[text + 1]):
                for index in range(width):
                    others[position, index] = sums[key_ids[position], index]
        for text in texts:
            for key_id in key_ids[starts[text] : starts[text + 1]]:
                if last_text[key_id] != text:
                    last_text[key_id] = text
                    for index in range(width):
                        sums[key_id, index] += encoded_labels[text, index]
        for text in texts:  # unsigned numbers wrap around here, and come back below
            for position in range(starts[text], starts[text + 1]):
                for index in range(width):
                    others[position, index] -= sums[key_ids[position], index]
    for position, key_id in enumerate(key_ids):
        for index in range(width):
            others[position, index] += sums[key_id, index]
