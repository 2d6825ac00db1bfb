"""A number for each row, such as a rating."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from rnn_cli.data.target import Target
from rnn_cli.errors import RnnError

MAX_SEGMENTS = 12


@dataclass(frozen=True)
class Numbers(Target[float]):
    task = "regression"
    kind = "number"
    key = "value"
    repeats_may_differ = True

    @property
    def values(self) -> list[float]:
        return self.labels

    def fingerprint_parts(self) -> Iterator[str]:
        return chain(repeat("", len(self.values)), map(repr, self.values))

    def strata(self) -> Sequence[tuple[str, ...]]:
        """Return each value's quantile bin, so that a rare rating at either end has its own."""
        distinct, bin_ids = np.unique(self.values, return_inverse=True)
        if len(distinct) > MAX_SEGMENTS:
            edges = np.quantile(self.values, [0.02, *np.arange(1, 10) / 10, 0.98])
            bin_ids = np.searchsorted(edges, self.values)
        return [(str(bin_id),) for bin_id in bin_ids.tolist()]

    def check(self, source: str) -> None:
        if len(set(self.values)) < 2:
            raise RnnError(f"{source} has the same number in every row. Check data.label.")
