"""Zero-shot labelling of a pool of texts, by the nearest class centroid of sentence vectors.

The nearest name alone is often wrong: "World" is like no news item in particular. But the texts of
a class lie together. So each text is averaged with its neighbours, and each class's centroid moves
from its name towards the texts that it gets. No class is made to take an even fraction.
"""

from typing import Any, NamedTuple

import numpy as np

NEIGHBOURS = 15
HOPS = 3  # from neighbour to neighbour
SELF_WEIGHT = 0.2  # of a text's own vector at each hop
MOVES = 2  # with more, a small class wanders into a large one
SHARPNESS = 30  # turns cosines into logits
NAME_PULL = 0.5  # of a class's name on its centre, where its texts have 1
ROW_PULL = 0.15  # of each true row, where the name has 1
SIZE_BIAS = 0.7  # of the logarithm of a class's size, in its logits
TEXTS_PER_CHUNK = 1_000


class LabelledVectors(NamedTuple):
    """Texts whose class is known."""

    vectors: np.ndarray  # (texts, width), of unit length
    members: np.ndarray  # (texts, classes) of 0 or 1

    @property
    def totals(self) -> np.ndarray:
        """The sum of each class's vectors, as (classes, width)."""
        return self.members.T @ self.vectors


class UnlabelledPool(NamedTuple):
    """Unit-length vectors of the unlabelled texts, plain and smoothed over their neighbours."""

    vectors: np.ndarray
    smoothed: np.ndarray

    @classmethod
    def from_vectors(cls, vectors: np.ndarray, classes: int) -> "UnlabelledPool":
        """Smooth each text's vector over its nearest neighbours."""
        # A text's neighbours should be of its own class, so a small class allows only a few.
        count = int(np.clip(len(vectors) / classes / 4, 1, NEIGHBOURS))
        averaging = _averaging_matrix(vectors, count)
        smoothed = vectors
        for _ in range(HOPS):
            smoothed = (1 - SELF_WEIGHT) * (averaging @ smoothed) + SELF_WEIGHT * vectors
        return cls(vectors, l2_normalize(smoothed))

    def logits(self, descriptions: LabelledVectors, rows: LabelledVectors) -> np.ndarray:
        """Return (texts, classes) logits, from centroids that move from names to their texts."""
        anchors = l2_normalize(l2_normalize(descriptions.totals) + ROW_PULL * rows.totals)
        even_size = len(self.vectors) / len(anchors)
        logits = SHARPNESS * self.smoothed @ anchors.T
        for _ in range(MOVES):
            probabilities = softmax(logits)
            sizes = probabilities.sum(axis=0)
            trust = (sizes / (sizes + 3))[:, None]  # the mean of a text or two says little
            means = l2_normalize(probabilities.T @ self.vectors + rows.totals)
            centroids = l2_normalize(trust * means + NAME_PULL * anchors)
            biases = SIZE_BIAS * np.log(sizes + even_size / 2)
            logits = SHARPNESS * self.smoothed @ centroids.T + biases
        return logits


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _averaging_matrix(vectors: np.ndarray, count: int) -> Any:
    """Return the sparse matrix that averages each text's nearest neighbours, itself included."""
    from scipy.sparse import csr_array

    parts = np.array_split(vectors, len(vectors) // TEXTS_PER_CHUNK + 1)
    nearest = np.vstack(
        [np.argpartition(-p @ vectors.T, count - 1)[:, :count].copy() for p in parts]
    )
    weights = np.full(nearest.size, 1 / count, np.float32)
    starts = np.arange(len(vectors) + 1) * count
    return csr_array((weights, nearest.ravel(), starts), (len(vectors), len(vectors)))
