"""No labels: each row is a passage of one long text, whose every next token is the target."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from rnn_cli.data.targets.base import ColumnSchema, Target

# A shorter stretch recurs by chance. In bytes, so that it is 24 letters or 8 Chinese characters.
LEAST_COPIED_BYTES = 24


@dataclass(frozen=True)
class RunningText(Target):
    rows: int

    task = "language_model"
    points_into_text = True
    has_consecutive_rows = True
    part_noun = "long line"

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

    def recognisable_parts(self, texts: Iterable[str]) -> Iterator[str]:
        """Its long lines and sentences, since another copy of a text is cut into other passages."""
        for text in texts:
            lines = re.split(r"\n|。|\. ", text)
            long = [s for s in lines if len(s.encode(errors="replace")) >= LEAST_COPIED_BYTES]
            yield from long or [text]

    def check(self, source: str) -> None:
        """Any text will do."""
