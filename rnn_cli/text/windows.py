"""A model with an answer for each token reads a long text in overlapping windows."""

from dataclasses import dataclass, replace

import numpy as np

from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import NEW_SENTENCE

MARGIN = 8  # a window's edges, each this part of it, are read for their context alone


@dataclass(frozen=True)
class Windows:
    owners: np.ndarray  # (windows,): the text that each is part of
    positions: Ragged  # each window's, among all the positions of the texts
    is_own: np.ndarray  # for each of those: whether this window is the one that tags it

    @classmethod
    def by_sentence(cls, offsets: Ragged, size: int) -> "Windows":
        """As `over`, but none reaches from one sentence into the next."""
        inner_starts = np.flatnonzero(offsets.values[:, 2] == NEW_SENTENCE)
        owners = np.append(np.arange(len(offsets.lengths)), offsets.owners[inner_starts])
        starts = np.append(offsets.starts, inner_starts)
        order = np.lexsort((starts, owners))
        lengths = np.diff(starts[order], append=len(offsets.values))
        windows = cls.over(Ragged(offsets.values, lengths), size)
        return replace(windows, owners=owners[order][windows.owners])

    @classmethod
    def over(cls, texts: Ragged, size: int) -> "Windows":
        """A text of at most `size` positions is one window, even with none."""
        margin = size // MARGIN
        stride = size - 2 * margin
        counts = np.where(texts.lengths <= size, 1, -(-texts.lengths // stride))
        owners = np.repeat(np.arange(len(counts)), counts)
        lengths = texts.lengths[owners]
        own_starts = (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]) * stride
        own_ends = np.where(counts[owners] == 1, lengths, own_starts + stride)
        starts = np.maximum(own_starts - margin, 0)
        sizes = np.minimum(own_ends + margin, lengths) - starts
        in_text = np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        is_own = (in_text >= np.repeat(own_starts, sizes)) & (in_text < np.repeat(own_ends, sizes))
        return cls(owners, Ragged(in_text + np.repeat(texts.starts[owners], sizes), sizes), is_own)

    def of(self, values: np.ndarray) -> Ragged:
        """From a value at each position of the texts."""
        return Ragged(values[self.positions.values], self.positions.lengths)
