"""What a model is given for each row: a text, perhaps a second one, and any other columns."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from rnn_cli.data.schema import PAIR, TEXT

WORD = r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+"  # in a category


class Cell(NamedTuple):
    """A value of a tabular column, as it was written and as it was parsed."""

    written: str  # only to be shown
    value: float | datetime | str | None  # None: a number or a date that is blank or unreadable
    is_blank: bool = False  # or says that it is, as "n/a" does

    @property
    def number(self) -> float:
        """The value as a float. A date is in seconds."""
        if isinstance(self.value, datetime):
            return self.value.timestamp()
        return self.value if isinstance(self.value, float) else math.nan

    @property
    def portable(self) -> float | str:
        """The value in a form that every dialect reads alike."""
        if isinstance(self.value, datetime):
            return self.value.isoformat(" ").removesuffix("+00:00").removesuffix(" 00:00:00")
        return self.value if isinstance(self.value, float) else self.written


@dataclass(frozen=True)
class Inputs:
    columns: Mapping[str, list[Any]]  # by key: the texts as strings, and the others as `Cell`s

    @classmethod
    def from_texts(cls, texts: Iterable[str]) -> "Inputs":
        return cls({TEXT: list(texts)})

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, Any]]) -> "Inputs":
        """Build inputs from the dicts that `rows` yields."""
        return cls({key: [row[key] for row in rows] for key in (rows[0] if rows else [TEXT])})

    @property
    def texts(self) -> list[str]:
        return self.columns[TEXT]

    @property
    def pairs(self) -> list[str] | None:
        return self.columns.get(PAIR)

    @property
    def tabular_columns(self) -> dict[str, list[Cell]]:
        return {key: cells for key, cells in self.columns.items() if key not in (TEXT, PAIR)}

    def __len__(self) -> int:
        return len(self.texts)

    def __add__(self, other: "Inputs") -> "Inputs":
        return Inputs({key: cells + other.columns[key] for key, cells in self.columns.items()})

    def take(self, rows: Sequence[int]) -> "Inputs":
        return Inputs({key: [cells[row] for row in rows] for key, cells in self.columns.items()})

    def in_chunks(self, size: int) -> Iterator["Inputs"]:
        for start in range(0, len(self), size):
            yield self.take(range(start, min(start + size, len(self))))

    def with_texts(self, texts: Iterable[str]) -> "Inputs":
        return self.with_cells(TEXT, texts)

    def with_cells(self, key: str, cells: Iterable[Any]) -> "Inputs":
        return Inputs({**self.columns, key: list(cells)})

    def without(self, keys: Iterable[str]) -> "Inputs":
        dropped = set(keys)
        return Inputs({key: cells for key, cells in self.columns.items() if key not in dropped})

    def as_written(self) -> "Inputs":
        """Return the inputs with each cell as the string that its file had."""
        written = {key: [c.written for c in cells] for key, cells in self.tabular_columns.items()}
        return Inputs({**self.columns, **written})

    def as_portable(self) -> "Inputs":
        """Return the inputs with each cell as a JSON value that can be read again."""
        portable = {key: [c.portable for c in cells] for key, cells in self.tabular_columns.items()}
        return Inputs({**self.columns, **portable})

    def rows(self) -> Iterator[dict[str, Any]]:
        for cells in zip(*self.columns.values(), strict=True):
            yield dict(zip(self.columns, cells, strict=True))
