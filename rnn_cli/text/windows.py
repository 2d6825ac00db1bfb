"""Overlapping windows, in which a model with an output for each token reads a long text."""

from dataclasses import dataclass, replace

import numpy as np

from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import NEW_SENTENCE

MARGIN = 8  # a window's edges, each this part of it, are read for their context alone


@dataclass(frozen=True)
class Windows:
    row_ids: np.ndarray  # (windows,): the text that each is part of
    positions: Ragged  # each window's, among all the positions of the texts
    output_mask: np.ndarray  # for each of those: whether this window is the one that tags it

    @classmethod
    def by_sentence(cls, offsets: Ragged, size: int) -> "Windows":
        """Cut texts into windows that never reach from one sentence into the next."""
        inner_starts = np.flatnonzero(offsets.values[:, 2] == NEW_SENTENCE)
        row_ids = np.append(np.arange(len(offsets.lengths)), offsets.row_ids[inner_starts])
        starts = np.append(offsets.starts, inner_starts)
        order = np.lexsort((starts, row_ids))
        lengths = np.diff(starts[order], append=len(offsets.values))
        windows = cls.from_texts(Ragged(offsets.values, lengths), size)
        return replace(windows, row_ids=row_ids[order][windows.row_ids])

    @classmethod
    def from_texts(cls, texts: Ragged, size: int) -> "Windows":
        """Cut texts into overlapping windows of at most `size` positions."""
        margin = size // MARGIN
        stride = size - 2 * margin
        counts = np.where(texts.lengths <= size, 1, -(-texts.lengths // stride))
        row_ids = np.repeat(np.arange(len(counts)), counts)
        lengths = texts.lengths[row_ids]
        output_starts = (np.arange(len(row_ids)) - (np.cumsum(counts) - counts)[row_ids]) * stride
        output_ends = np.where(counts[row_ids] == 1, lengths, output_starts + stride)
        starts = np.maximum(output_starts - margin, 0)
        sizes = np.minimum(output_ends + margin, lengths) - starts
        in_text = np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        output_mask = (in_text >= np.repeat(output_starts, sizes)) & (
            in_text < np.repeat(output_ends, sizes)
        )
        return cls(
            row_ids, Ragged(in_text + np.repeat(texts.starts[row_ids], sizes), sizes), output_mask
        )

    def gather(self, values: np.ndarray) -> Ragged:
        """Gather a value for each position of the texts into the windows."""
        return Ragged(values[self.positions.values], self.positions.lengths)
