"""The classic baseline: n-gram counts, with Kneser-Ney smoothing (Chen and Goodman 1998)."""

import numpy as np

HIGHEST_ORDER = 8
DEFAULT_ORDER = 5
MAX_TOKENS = 10_000_000  # the last of the training text. Counting takes 100 bytes for each


def best_order(train: np.ndarray, validation: np.ndarray, ids: int) -> int:
    if not len(validation):
        return DEFAULT_ORDER
    by_order = log_probabilities(train, validation, ids, HIGHEST_ORDER)
    return int(np.argmax([each.sum() for each in by_order])) + 1


def log_probabilities(
    train: np.ndarray, test: np.ndarray, ids: int, order: int
) -> list[np.ndarray]:
    """Return each test token's log-probability under the models of order 1, 2, ... `order`."""
    train = train[-MAX_TOKENS:]
    tokens = np.append(train, test).astype(np.int64)
    num_train = len(train)

    # At each position: the number of the n-gram that ends there, and of all but its last token.
    grams = tokens
    contexts = np.zeros(len(tokens), np.int64)
    by_lower_orders = np.full(len(test), 1 / ids)
    results = []
    for _ in range(order):
        counts = np.bincount(grams[:num_train], minlength=grams.max() + 1)
        results.append(np.log(_interpolate(counts, grams, contexts, num_train, by_lower_orders)))

        # Beneath a longer n-gram, one counts once for each token that it has followed.
        longer_contexts = np.append(grams.max() + 1, grams[:-1])
        _, firsts, longer = np.unique(
            longer_contexts * ids + tokens, return_index=True, return_inverse=True
        )
        counts = np.bincount(grams[firsts[firsts < num_train]], minlength=len(counts))
        by_lower_orders = _interpolate(counts, grams, contexts, num_train, by_lower_orders)
        grams = longer
        contexts = longer_contexts
    return results


def _interpolate(
    counts: np.ndarray, grams: np.ndarray, contexts: np.ndarray, num_train: int, lower: np.ndarray
) -> np.ndarray:
    """Return each test n-gram's discounted probability, interpolated with the `lower` order."""
    once, twice, thrice, four_times = np.maximum(np.bincount(counts, minlength=5)[1:5], 1)
    base = once / (once + 2 * twice)
    by_count = [base, 2 - 3 * base * thrice / twice, 3 - 4 * base * four_times / thrice]
    discounts = np.append(0, np.clip(by_count, 0.1, [1, 2, 3]))[np.minimum(counts, 3)]

    context_of = np.zeros(len(counts), np.int64)
    context_of[grams] = contexts
    totals = np.bincount(context_of, counts)[contexts[num_train:]]
    freed = np.bincount(context_of, discounts)[contexts[num_train:]]
    kept = (counts - discounts)[grams[num_train:]]
    return np.where(totals > 0, (kept + freed * lower) / np.maximum(totals, 1), lower)
