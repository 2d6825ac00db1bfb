"""Guesses the class of each text in a pool, from sentence vectors and the classes' names.

The nearest name alone is often wrong: "World" is like no news item in particular. But the texts of
a class lie together. So each text is averaged with its neighbours, and each class's centre moves
from its name towards the texts that it gets. No class is made to take an even share.
"""

from typing import Any, NamedTuple

import numpy as np

NEIGHBOURS = 15
HOPS = 3  # from neighbour to neighbour
OWN_SHARE = 0.2  # of a text's own vector at each hop
MOVES = 2  # with more, a small class wanders into a large one
SHARPNESS = 30  # turns cosines into logits
NAME_PULL = 0.5  # of a class's name on its centre, where its texts have 1
ROW_PULL = 0.15  # of each true row, where the name has 1
SIZE_BIAS = 0.7  # of the logarithm of a class's size, in its logits
TEXTS_AT_ONCE = 1_000


class Known(NamedTuple):
    """Texts whose class is known."""

    vectors: np.ndarray  # (texts, width), of unit length
    members: np.ndarray  # (texts, classes) of 0 or 1

    @property
    def totals(self) -> np.ndarray:
        """(classes, width)"""
        return self.members.T @ self.vectors


class Pool(NamedTuple):
    """Each is (texts, width), of unit length."""

    vectors: np.ndarray
    smoothed: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray, classes: int) -> "Pool":
        # A text's neighbours should be of its own class, so a small class allows only a few.
        count = int(np.clip(len(vectors) / classes / 4, 1, NEIGHBOURS))
        averaging = _averaging_matrix(vectors, count)
        smoothed = vectors
        for _ in range(HOPS):
            smoothed = (1 - OWN_SHARE) * (averaging @ smoothed) + OWN_SHARE * vectors
        return cls(vectors, unit(smoothed))

    def logits(self, descriptions: Known, rows: Known) -> np.ndarray:
        """(texts, classes)"""
        anchors = unit(unit(descriptions.totals) + ROW_PULL * rows.totals)
        even_size = len(self.vectors) / len(anchors)
        logits = SHARPNESS * self.smoothed @ anchors.T
        for _ in range(MOVES):
            shares = softmax(logits)
            sizes = shares.sum(axis=0)
            trust = (sizes / (sizes + 3))[:, None]  # the mean of a text or two says little
            means = unit(shares.T @ self.vectors + rows.totals)
            centres = unit(trust * means + NAME_PULL * anchors)
            biases = SIZE_BIAS * np.log(sizes + even_size / 2)
            logits = SHARPNESS * self.smoothed @ centres.T + biases
        return logits


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _averaging_matrix(vectors: np.ndarray, count: int) -> Any:
    """Sparse (texts, texts): the mean over each text's nearest, of which it is one itself."""
    from scipy.sparse import csr_array

    parts = np.array_split(vectors, len(vectors) // TEXTS_AT_ONCE + 1)
    nearest = np.vstack(
        [np.argpartition(-p @ vectors.T, count - 1)[:, :count].copy() for p in parts]
    )
    weights = np.full(nearest.size, 1 / count, np.float32)
    starts = np.arange(len(vectors) + 1) * count
    return csr_array((weights, nearest.ravel(), starts), (len(vectors), len(vectors)))
