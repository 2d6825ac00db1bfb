"""A number for each row, such as a rating."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, Self

import numpy as np

from rnn_cli.data.targets.base import ColumnSchema, Target
from rnn_cli.errors import RnnError

MOST_STRETCHES = 12


@dataclass(frozen=True)
class Numbers(Target):
    values: list[float]

    task = "regression"
    repeats_may_differ = True

    def __add__(self, other: Self) -> Self:
        return type(self)(self.values + other.values)

    def take(self, rows: Sequence[int]) -> Self:
        return type(self)([self.values[row] for row in rows])

    def answer(self, row: int, text: str) -> float:
        return self.values[row]

    def record(self, row: int, text: str) -> dict[str, Any]:
        return {"value": self.values[row]}

    @classmethod
    def from_records(cls, records: Sequence[dict[str, Any]]) -> Self:
        return cls([float(row["value"]) for row in records])

    def fingerprint_parts(self) -> Iterator[str]:
        return chain(repeat("", len(self.values)), map(repr, self.values))

    def schema(self) -> ColumnSchema:
        return ColumnSchema(multi_label=False, task=self.task)

    def strata(self) -> Sequence[tuple[str, ...]]:
        """Stretches of the range, so that a rare rating at either end has its own."""
        distinct, stretch = np.unique(self.values, return_inverse=True)
        if len(distinct) > MOST_STRETCHES:
            edges = np.quantile(self.values, [0.02, *np.arange(1, 10) / 10, 0.98])
            stretch = np.searchsorted(edges, self.values)
        return [(str(number),) for number in stretch.tolist()]

    def check(self, source: str) -> None:
        if len(set(self.values)) < 2:
            raise RnnError(f"{source} has the same number in every row. Check data.label.")
