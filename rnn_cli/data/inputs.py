"""What a model is given for each row: a text, and any other inputs, each under its name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

TEXT = "text"
PAIR = "pair"
# What a row of JSON holds beside its inputs.
OTHER_KEYS = ("label", "labels", "value", "entities", "running", "part", "group", "time")


def input_name(column: str) -> str:
    """What a table's column is called among a row's inputs."""
    return f"input_{column}" if column in (TEXT, PAIR, *OTHER_KEYS) else column


@dataclass(frozen=True)
class Inputs:
    columns: Mapping[str, list[str]]  # a cell for each row, as text

    @classmethod
    def of_texts(cls, texts: Iterable[str]) -> "Inputs":
        return cls({TEXT: list(texts)})

    @classmethod
    def of_rows(cls, rows: Sequence[Mapping[str, Any]]) -> "Inputs":
        names = dict.fromkeys([TEXT, *(name for row in rows for name in row)])
        return cls({name: [row.get(name, "") for row in rows] for name in names})

    @property
    def texts(self) -> list[str]:
        return self.columns[TEXT]

    @property
    def pairs(self) -> list[str] | None:
        return self.columns.get(PAIR)

    @property
    def side_columns(self) -> dict[str, list[str]]:
        return {name: cells for name, cells in self.columns.items() if name not in (TEXT, PAIR)}

    def __len__(self) -> int:
        return len(self.texts)

    def __add__(self, other: "Inputs") -> "Inputs":
        """A column that one side lacks is blank in its rows."""
        names = {**self.columns, **other.columns}
        return Inputs({name: self._cells(name) + other._cells(name) for name in names})

    def take(self, rows: Sequence[int]) -> "Inputs":
        return Inputs({name: [cells[row] for row in rows] for name, cells in self.columns.items()})

    def in_chunks(self, size: int) -> Iterator["Inputs"]:
        for start in range(0, len(self), size):
            yield self.take(range(start, min(start + size, len(self))))

    def with_texts(self, texts: Iterable[str]) -> "Inputs":
        return self.with_cells(TEXT, texts)

    def with_cells(self, name: str, cells: Iterable[str]) -> "Inputs":
        return Inputs({**self.columns, name: list(cells)})

    def rows(self) -> Iterator[dict[str, Any]]:
        for cells in zip(*self.columns.values(), strict=True):
            yield dict(zip(self.columns, cells, strict=True))

    def _cells(self, name: str) -> list[str]:
        return self.columns[name] if name in self.columns else [""] * len(self)
