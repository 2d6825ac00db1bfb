"""Sequences of different lengths, stored end to end."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from rnn_cli.config.schema import Cut, Side

CUT_PARTS = {"pre": "beginning", "middle": "middle", "post": "end"}


@dataclass(frozen=True)
class Ragged:
    values: np.ndarray  # (all positions, ...)
    lengths: np.ndarray  # (sequences,)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def row_ids(self) -> np.ndarray:
        """The sequence that each position belongs to."""
        return np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)

    def tolist(self) -> list[list]:
        spans = zip(self.starts, self.starts + self.lengths, strict=True)
        return [self.values[start:end].tolist() for start, end in spans]

    def __add__(self, other: Ragged) -> Ragged:
        values = np.concatenate([self.values, other.values])
        return Ragged(values, np.concatenate([self.lengths, other.lengths]))

    def arrays(self) -> list[np.ndarray]:
        return np.split(self.values, np.cumsum(self.lengths))[:-1]

    def take(self, rows: np.ndarray) -> Ragged:
        """Return the sequences at these indices."""
        lengths = self.lengths.take(rows)
        shifts = self.starts.take(rows) + lengths
        shifts -= np.cumsum(lengths)
        indices = np.repeat(shifts, lengths)
        indices += np.arange(len(indices))
        return Ragged(self.values.take(indices, axis=0), lengths)

    def sums(self) -> np.ndarray:
        """Sum each sequence, giving (sequences, ...)."""
        totals = np.zeros((len(self.values) + 1, *self.values.shape[1:]), self.values.dtype)
        np.cumsum(self.values, axis=0, out=totals[1:])
        return totals[self.starts + self.lengths] - totals[self.starts]

    def where(self, keep: np.ndarray) -> Ragged:
        """Keep only the positions marked in `keep`."""
        return Ragged(self.values[keep], self.count(keep))

    def count(self, marked: np.ndarray) -> np.ndarray:
        """Count each sequence's marked positions. It takes little memory where most are marked."""
        others_so_far = np.searchsorted(np.flatnonzero(~marked), self.starts + self.lengths)
        return self.lengths - np.diff(others_so_far, prepend=0)

    def truncated(self, limit: int, where: Cut) -> Ragged:
        """Truncate each sequence to `limit` positions, at its start, middle or end."""
        kept = np.minimum(self.lengths, limit)
        cut = self.lengths - kept
        if not cut.any():
            return self
        before = np.minimum(kept, head_length(limit, where))
        runs = np.column_stack([before, cut, kept - before]).ravel()
        return Ragged(self.values[np.repeat(np.tile([True, False, True], len(kept)), runs)], kept)

    def padded(self, rows: np.ndarray, side: Side = "post", at_least: int = 0) -> np.ndarray:
        """Return these sequences as a zero-padded array of (rows, longest, ...)."""
        lengths = self.lengths[rows].tolist()
        time = max([at_least, *lengths])
        batch = np.zeros((len(rows), time, *self.values.shape[1:]), self.values.dtype)
        for row, start, length in zip(batch, self.starts[rows].tolist(), lengths, strict=True):
            first = 0 if side == "post" else time - length
            row[first : first + length] = self.values[start : start + length]
        return batch


def head_length(limit: int, where: Cut) -> int:
    """Return how many of a truncated text's first tokens are kept. The rest are its last."""
    return {"pre": 0, "middle": (limit + 1) // 2, "post": limit}[where]
