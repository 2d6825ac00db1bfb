"""Which texts share a batch: those of like length, so that little is padding."""

import numpy as np

# Long texts get smaller batches, so that one of them cannot blow up the memory of its mates.
MAX_BATCH_POSITIONS = 250_000


def bucket_by_length(
    lengths: np.ndarray,
    batch_size: int,
    rng: np.random.Generator | None = None,
    max_positions: int = MAX_BATCH_POSITIONS,
) -> list[np.ndarray]:
    """Return the row indices of each batch of similar lengths. With `rng`, they are shuffled."""
    keys = lengths.astype(float)
    if rng is not None:
        # Among short texts, length often goes with the label; the added noise mixes them.
        keys = keys * rng.uniform(0.97, 1.03, len(keys)) + rng.uniform(0, 12, len(keys))
    order = np.argsort(keys, kind="stable")
    batches = []
    start = 0
    while start < len(order):
        rows = order[start : start + batch_size]
        positions = np.maximum.accumulate(lengths[rows]) * np.arange(1, len(rows) + 1)
        batches.append(rows[: max(1, np.count_nonzero(positions <= max_positions))])
        start += len(batches[-1])
    return batches if rng is None else [batches[i] for i in rng.permutation(len(batches))]
