"""Word vectors from the training texts alone: an SVD of which words stand near which."""

import numpy as np

from rnn_cli.text.ragged import Ragged

WINDOW = 5
CONTEXT_WORDS = 5_000
MAX_POSITIONS = 8_000_000  # more text than this adds time, and little else


def cooccurrence_vectors(ids: Ragged, rows: int, size: int, seed: int) -> np.ndarray:
    """(rows, size), of unit length; zeros for an id with no neighbours."""
    from scipy.sparse import csr_array
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    stride = -(-max(len(ids.values), 1) // MAX_POSITIONS)
    owners = ids.owners
    sample = owners % stride == 0
    words, owners = ids.values[sample], owners[sample]

    counts = csr_array((rows, rows), dtype=np.float32)
    for distance in range(1, WINDOW + 1):
        same_text = owners[distance:] == owners[:-distance]
        pairs = (words[distance:][same_text], words[:-distance][same_text])
        counts += csr_array((np.full(len(pairs[0]), 1 / distance, np.float32), pairs), counts.shape)
    contexts = np.argsort(-np.bincount(words, minlength=rows), kind="stable")[:CONTEXT_WORDS]
    counts = (counts + counts.T)[:, contexts].tocoo()

    # Positive pointwise mutual information. The power keeps rare contexts from dominating.
    context_weights = counts.sum(axis=0) ** 0.75
    expected = counts.sum(axis=1)[counts.row] * context_weights[counts.col] / context_weights.sum()
    counts.data = np.maximum(np.log(counts.data / expected), 0).astype(np.float32)
    counts.eliminate_zeros()

    vectors = np.zeros((rows, size), np.float32)
    if counts.nnz:
        left, strengths, _ = randomized_svd(counts.tocsr(), size, n_iter=3, random_state=seed)
        vectors[:, : len(strengths)] = normalize(left * np.sqrt(strengths))
        vectors[counts.sum(axis=1) == 0] = 0
    return vectors
