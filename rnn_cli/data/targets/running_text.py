"""No labels: each row is a passage of one long text, whose every next token is the target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from rnn_cli.data.targets.base import ColumnSchema, Target


@dataclass(frozen=True)
class RunningText(Target):
    rows: int

    task = "language_model"
    points_into_text = True
    has_consecutive_rows = True

    def __add__(self, other: Self) -> Self:
        return type(self)(self.rows + other.rows)

    def take(self, rows: Sequence[int]) -> Self:
        return type(self)(len(rows))

    def answer(self, row: int, text: str) -> None:
        return None

    def record(self, row: int, text: str) -> dict[str, Any]:
        return {"running": True}

    @classmethod
    def from_records(cls, records: Sequence[dict[str, Any]]) -> Self:
        return cls(len(records))

    def fingerprint_parts(self) -> Iterator[str]:
        return iter(())

    def schema(self) -> ColumnSchema:
        return ColumnSchema(task=self.task)

    def strata(self) -> Sequence[tuple[str, ...]]:
        return [()] * self.rows

    def check(self, source: str) -> None:
        """Any text will do."""
