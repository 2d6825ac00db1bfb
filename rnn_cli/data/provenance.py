"""What a run records of each row, so that it can tell later what it was trained on."""

from typing import NamedTuple, Self

import numpy as np

from rnn_cli.data.examples import Examples

SPLIT_NAMES = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(len(SPLIT_NAMES))
# Entries that are none of the run's rows: a text without its label, and any other hash, such as
# that of a row that its teacher was trained on.
UNLABELLED = 3
OTHER = 4


class RowProvenance(NamedTuple):
    """Arrays with an entry for each row. The run's own rows come first, in their source's order."""

    rows: np.ndarray  # the hash of all of a row's inputs
    texts: np.ndarray  # the hash of its texts alone
    parts: np.ndarray
    families: np.ndarray  # split groups
    learnt: np.ndarray  # whether it was trained on, with its label
    mistaken: np.ndarray  # while it was held out

    @classmethod
    def from_examples(cls, rows: Examples, split_ids: np.ndarray) -> Self:
        unknown = np.zeros(len(rows), bool)
        split_groups = rows.split_groups.astype(np.int32)
        return cls(
            rows.hashes,
            rows.text_hashes,
            split_ids.astype(np.uint8),
            split_groups,
            unknown,
            unknown,
        )

    def append(self, hashes: np.ndarray, split_id: int) -> Self:
        hashes = np.unique(hashes)
        values = (np.uint8(split_id), np.int32(-1), split_id == OTHER, False)
        columns = (hashes, hashes, *(np.full(len(hashes), value) for value in values))
        return type(self)(*map(np.append, self, columns))

    def where(self, keep: np.ndarray) -> Self:
        return type(self)(*(column[keep] for column in self))

    @property
    def own_rows(self) -> Self:
        return self.where(self.parts <= TEST)
