"""Labelled texts, as a source gave them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.data.identity import text_hashes
from rnn_cli.system.storage import digest

# The fields of `Examples` that have an entry for each row, unless they are None.
COLUMNS = ("texts", "labels", "origins", "soft_labels", "folds")


class Origin(NamedTuple):
    """Where a user finds a row."""

    file: str
    row: int  # as a spreadsheet would show it


@dataclass(frozen=True)
class Examples:
    texts: list[str]
    labels: list[tuple[str, ...]]  # exactly one class each, unless `multi_label`
    multi_label: bool = False
    origins: list[Origin] | None = None
    soft_labels: list[np.ndarray] | None = None  # probabilities to learn in place of `labels`
    folds: list[int] | None = None  # for the evidence, where rows must share one with others

    def __len__(self) -> int:
        return len(self.texts)

    def __add__(self, other: "Examples") -> "Examples":
        if not len(other):
            return self
        if not len(self):
            return other
        joined: dict[str, Any] = {}
        for name in COLUMNS:
            first = getattr(self, name)
            second = getattr(other, name)
            joined[name] = None if first is None or second is None else first + second
        return Examples(multi_label=self.multi_label or other.multi_label, **joined)

    def take(self, rows: Iterable[int]) -> "Examples":
        rows = list(rows)
        columns: dict[str, Any] = {
            name: [column[row] for row in rows]
            for name in COLUMNS
            if (column := getattr(self, name)) is not None
        }
        part = replace(self, **columns)
        if "hashes" in vars(self):
            vars(part)["hashes"] = self.hashes[rows]
        return part

    def where(self, keep: np.ndarray) -> "Examples":
        return self.take(np.flatnonzero(keep).tolist())

    @cached_property
    def hashes(self) -> np.ndarray:
        return text_hashes(self.texts)

    def fingerprint(self) -> str:
        return digest([*self.texts, *("\0".join(labels) for labels in self.labels)])

    def answer(self, row: int) -> Any:
        """What a row is labelled with, in the form that a prediction has."""
        return sorted(self.labels[row]) if self.multi_label else self.labels[row][0]

    def conflicts(self) -> list[list[int]]:
        """The rows of each text that occurs again under another label."""
        _, groups, sizes = np.unique(self.hashes, return_inverse=True, return_counts=True)
        copies = defaultdict(list)
        for row in np.flatnonzero(sizes[groups] > 1).tolist():
            copies[groups[row]].append(row)
        return [
            rows
            for rows in copies.values()
            if any(self.answer(row) != self.answer(rows[0]) for row in rows)
        ]

    def to_records(self) -> list[dict[str, Any]]:
        """For JSON Lines, which `from_records` and `rnn train --data` both read."""
        records: list[dict[str, Any]] = [{"text": text} for text in self.texts]
        for record, labels in zip(records, self.labels, strict=True):
            record |= {"labels": list(labels)} if self.multi_label else {"label": labels[0]}
        return records

    @classmethod
    def from_records(cls, records: Sequence[dict[str, Any]]) -> "Examples":
        multi_label = "labels" in records[0]
        labels = [tuple(row["labels"]) if multi_label else (row["label"],) for row in records]
        return cls([row["text"] for row in records], labels, multi_label)


class ColumnSchema(NamedTuple):
    """How the training data was read, for the data that goes with it."""

    columns: Sequence[Any] = ()  # for its texts, then its labels: each a name or a list of them
    multi_label: bool | None = None
    classes: Sequence[str] = ()  # that a trained model has


@dataclass(frozen=True)
class Dataset:
    name: str
    train: Examples
    test: Examples | None = None
    note: str | None = None  # to be shown beside any score on `test`
    columns: Sequence[Any] = ()  # of a table, as in `ColumnSchema`
    validation: Examples | None = None

    @property
    def schema(self) -> ColumnSchema:
        return ColumnSchema(self.columns, self.train.multi_label)

    @property
    def labelled(self) -> Examples:
        """The training rows, then those of any validation part."""
        return self.train + self.validation if self.validation else self.train

    def first_rows(self, count: int | None) -> "Dataset":
        """Without the training rows past so many labelled ones."""
        if count is None:
            return self
        kept = min(count - len(self.validation or ()), len(self.train))
        return replace(self, train=self.train.take(range(kept)))

    def __add__(self, other: "Dataset") -> "Dataset":
        def joined(first: Examples | None, second: Examples | None) -> Examples | None:
            return first + second if first and second else first or second

        validation = joined(self.validation, other.validation)
        test = joined(self.test, other.test)
        return replace(self, train=self.train + other.train, validation=validation, test=test)
