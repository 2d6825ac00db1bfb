"""Word vectors from the texts alone, by an SVD of their co-occurrence PMI."""

from typing import Any

import numpy as np

from rnn_cli.system.threads import run_in_threads, thread_count
from rnn_cli.text.ragged import Ragged

WINDOW = 5
CONTEXT_WORDS = 5_000
MAX_POSITIONS = 25_000_000  # more text than this adds time, and little else
SPARE_DIRECTIONS = 10
POWER_STEPS = 2


def cooccurrence_vectors(ids: Ragged, rows: int, size: int, seed: int) -> np.ndarray:
    """Return unit-length word vectors, (rows, size), with zeros for an id with no neighbours."""
    counts = _neighbour_counts(ids, rows).tocoo()
    # Positive pointwise mutual information. The power keeps rare contexts from dominating.
    context_weights = counts.sum(axis=0) ** 0.75
    expected = counts.sum(axis=1)[counts.row] * context_weights[counts.col] / context_weights.sum()
    counts.data = np.maximum(np.log(counts.data / expected), 0).astype(np.float32)
    counts.eliminate_zeros()

    vectors = np.zeros((rows, size), np.float32)
    if counts.nnz:
        factors = _truncated_svd(counts.tocsr(), size, seed)
        lengths = np.maximum(np.linalg.norm(factors, axis=1, keepdims=True), 1e-12)
        vectors[:, : factors.shape[1]] = factors / lengths
    return vectors


def _neighbour_counts(ids: Ragged, rows: int) -> Any:
    """Count co-occurrences with the commonest words, weighted by 1/distance, as a sparse matrix."""
    from scipy.sparse import csr_array

    if (stride := -(-len(ids.values) // MAX_POSITIONS)) > 1:
        ids = ids.take(np.arange(0, len(ids.lengths), stride))
    words = ids.values
    row_ids = ids.row_ids
    contexts = np.argsort(-np.bincount(words, minlength=rows), kind="stable")[:CONTEXT_WORDS]
    kind: Any = np.uint32 if rows < 2**16 else np.uint64
    sums = [csr_array((rows, rows), dtype=np.float32)] * WINDOW

    def work(job: int) -> None:
        distance = job + 1
        pairs = words[distance:].astype(kind) * kind(rows)
        pairs += words[:-distance].astype(kind)
        pairs, counts = np.unique(
            pairs[row_ids[distance:] == row_ids[:-distance]], return_counts=True
        )
        starts = np.searchsorted(pairs, np.arange(rows + 1, dtype=kind) * kind(rows))
        weights = (counts / distance).astype(np.float32)
        sums[job] = csr_array((weights, (pairs % rows).astype(np.int32), starts), (rows, rows))

    run_in_threads(work, WINDOW)
    total = sum(sums[1:], sums[0])
    return total[:, contexts] + total[contexts].T


def _truncated_svd(matrix: Any, size: int, seed: int) -> np.ndarray:
    """Return U √S of a randomized SVD. scikit-learn's takes longer to import than this to run."""
    width = min(size + SPARE_DIRECTIONS, *matrix.shape)
    basis = np.random.default_rng(seed).normal(size=(matrix.shape[1], width)).astype(np.float32)
    for _ in range(POWER_STEPS + 1):
        basis = np.linalg.qr(_product(matrix.T, _product(matrix, basis)))[0]
    projected = _product(matrix, basis)
    squares, rotation = np.linalg.eigh((projected.T @ projected).astype(float))  # weakest first
    kept = np.flatnonzero(squares > 1e-6 * squares[-1])[::-1][:size]
    return projected @ (rotation[:, kept] / squares[kept] ** 0.25).astype(np.float32)


def _product(matrix: Any, dense: np.ndarray) -> np.ndarray:
    parts = np.array_split(dense, min(thread_count(), dense.shape[1]), axis=1)
    run_in_threads(lambda part: parts.__setitem__(part, matrix @ parts[part]), len(parts))
    return np.hstack(parts)
