"""What a run remembers of each row, so that it can tell later what it has and has not seen."""

from typing import NamedTuple, Self

import numpy as np

from rnn_cli.data.examples import Examples

PART_NAMES = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(len(PART_NAMES))
# Entries that are none of the run's rows: a text without its label, and any other hash, such as
# that of a row which its teacher learnt.
UNLABELLED = 3
OTHER = 4


class Ledger(NamedTuple):
    """Each is (entries,). The run's own rows come first, in their source's order."""

    rows: np.ndarray  # the hash of all of a row's inputs
    texts: np.ndarray  # the hash of its texts alone
    parts: np.ndarray
    families: np.ndarray
    learnt: np.ndarray  # with its label
    mistaken: np.ndarray  # while it was held out

    @classmethod
    def of_rows(cls, rows: Examples, parts: np.ndarray) -> Self:
        unknown = np.zeros(len(rows), bool)
        families = rows.families.astype(np.int32)
        return cls(
            rows.hashes, rows.text_hashes, parts.astype(np.uint8), families, unknown, unknown
        )

    def plus(self, hashes: np.ndarray, part: int) -> Self:
        hashes = np.unique(hashes)
        values = (np.uint8(part), np.int32(-1), part == OTHER, False)
        entries = (hashes, hashes, *(np.full(len(hashes), value) for value in values))
        return type(self)(*map(np.append, self, entries))

    def where(self, keep: np.ndarray) -> Self:
        return type(self)(*(column[keep] for column in self))

    @property
    def own(self) -> Self:
        return self.where(self.parts <= TEST)
