"""Soft-align the tokens of a pair's two texts, which the encoder reads separately."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from rnn_cli.encoders.reading import TokenVectors

if TYPE_CHECKING:
    from rnn_cli.config.schema import Side

PAIR_CHANNELS = 3
SHARPNESS = 10  # of the softmax over a token's cosines


@dataclass(frozen=True)
class AlignedVectors:
    """The vectors of pairs: [pair's cosines, best cosine, vector minus its match, vector].

    Its match is the mean of the other text's vectors, weighted towards those that are like it.
    """

    sides: TokenVectors  # 2n is the first text of pair n, and 2n + 1 its second

    @staticmethod
    def channels(width: int) -> int:
        return PAIR_CHANNELS + 1 + 2 * width

    def padded(self, rows: np.ndarray, side: Side, at_least: int) -> np.ndarray:
        """Return these pairs' vectors as one zero-padded (rows, time, channels) batch."""
        pairs = list(map(self._of_pair, rows))
        time = max([at_least, *map(len, pairs)])
        batch = np.zeros((len(rows), time, self.channels(self.sides.encoder.width)), np.float32)
        for row, vectors in zip(batch, pairs, strict=True):
            first = 0 if side == "post" else time - len(vectors)
            row[first : first + len(vectors)] = vectors
        return batch

    @cached_property
    def values(self) -> np.ndarray:
        """Return each pair's similarity features, as (pairs, PAIR_CHANNELS)."""
        cosines = [_cosines(*self._vectors(row))[0] for row in range(len(self.sides.keys) // 2)]
        return np.array(cosines, np.float32).reshape(-1, PAIR_CHANNELS)

    @cached_property
    def means(self) -> np.ndarray:
        """Return the normalized mean vector of each pair's two texts, as (pairs, width)."""
        sums = np.zeros((len(self.sides.keys) // 2, self.sides.encoder.width), np.float32)
        for row, total in enumerate(sums):
            total += np.vstack(self._vectors(row)).sum(axis=0)
        return _l2_normalize(sums)

    def _vectors(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        first, second = (self.sides.of_text(2 * row + n).astype(np.float32) for n in (0, 1))
        return first, second

    def _of_pair(self, row: int) -> np.ndarray:
        """Return the channels of each token of one pair, as (tokens, channels)."""
        first, second = self._vectors(row)
        of_pair, cosines = _cosines(first, second)
        vectors = np.vstack([first, second])
        best = np.append(cosines.max(axis=1, initial=0), cosines.max(axis=0, initial=0))
        weights = np.exp(SHARPNESS * cosines)
        matches = np.vstack([_weighted_mean(weights, second), _weighted_mean(weights.T, first)])
        repeated = np.tile(of_pair, (len(vectors), 1))
        return np.hstack([repeated, best[:, None], vectors - matches, vectors])


def _cosines(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pair's three summary cosines, and the matrix of token-to-token cosines.

    The summaries are the cosine of the two means, and each side's mean best cosine.
    """
    cosines = _l2_normalize(first) @ _l2_normalize(second).T
    if not cosines.size:
        return np.zeros(PAIR_CHANNELS, np.float32), cosines
    of_means = _l2_normalize(first.sum(axis=0)) @ _l2_normalize(second.sum(axis=0))
    return np.array([of_means, cosines.max(axis=1).mean(), cosines.max(axis=0).mean()]), cosines


def _weighted_mean(weights: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return weights @ vectors / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)


def _l2_normalize(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.maximum((vectors * vectors).sum(axis=-1, keepdims=True), 1e-24))
