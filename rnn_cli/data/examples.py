"""Labelled texts, as a source gave them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.data.identity import text_hashes
from rnn_cli.data.spans import Span, Spans
from rnn_cli.errors import RnnError
from rnn_cli.system.storage import digest

# The fields of `Examples` that have an entry for each row, unless they are None.
COLUMNS = ("texts", "labels", "spans", "values", "origins", "soft_labels", "folds")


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
    spans: list[Spans] | None = None  # for tagging, where `labels` has each row's intent or nothing
    values: list[float] | None = None  # for regression, where `labels` are empty
    soft_labels: list[np.ndarray] | None = None  # probabilities to learn in place of `labels`
    folds: list[int] | None = None  # for the evidence, where rows must share one with others

    def __len__(self) -> int:
        return len(self.texts)

    def __add__(self, other: "Examples") -> "Examples":
        if self.task != other.task and len(self) and len(other):
            raise RnnError(f"Cannot join data for {self.task} with data for {other.task}.")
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

    @property
    def task(self) -> str:
        """As `data.task` names it."""
        if self.values is not None:
            return "regression"
        return "classification" if self.spans is None else "tagging"

    @cached_property
    def hashes(self) -> np.ndarray:
        return text_hashes(self.texts)

    def fingerprint(self) -> str:
        classes = ("\0".join(labels) for labels in self.labels)
        spans = (repr(list(map(tuple, own))) for own in self.spans or ())
        return digest([*self.texts, *classes, *spans, *map(repr, self.values or ())])

    def answer(self, row: int) -> Any:
        """What a row is labelled with, in the form that a prediction has."""
        if self.values is not None:
            return self.values[row]
        if self.spans is not None:
            entities = [span.as_json(self.texts[row]) for span in self.spans[row]]
            return (
                {"entities": entities, "label": self.labels[row][0]}
                if self.labels[row]
                else entities
            )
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
        records = []
        for row, (text, labels) in enumerate(zip(self.texts, self.labels, strict=True)):
            record: dict[str, Any] = {"text": text}
            if self.multi_label:
                record["labels"] = list(labels)
            elif labels:
                record["label"] = labels[0]
            if self.spans is not None:
                record["entities"] = [span.as_json(text) for span in self.spans[row]]
            if self.values is not None:
                record["value"] = self.values[row]
            records.append(record)
        return records

    @classmethod
    def from_records(cls, records: Sequence[dict[str, Any]]) -> "Examples":
        labels = [
            (row["label"],) if "label" in row else tuple(row.get("labels", ())) for row in records
        ]
        keys = records[0].keys() if records else ()
        rows = cls([row["text"] for row in records], labels, "labels" in keys)
        if "value" in keys:
            return replace(rows, values=[float(row["value"]) for row in records])
        if "entities" in keys:
            return replace(rows, spans=[tuple(map(Span.from_json, r["entities"])) for r in records])
        return rows

    def schema(self, columns: Sequence[Any] = ()) -> "ColumnSchema":
        """How to read rows that go with these."""
        classes = in_natural_order(label for labels in self.labels for label in labels)
        span_types = in_natural_order(span.label for spans in self.spans or () for span in spans)
        return ColumnSchema(columns, self.multi_label, classes, self.task, span_types)


class ColumnSchema(NamedTuple):
    """How the training data was read, for the data that goes with it."""

    columns: Sequence[Any] = ()  # for its texts, then its labels: each a name or a list of them
    multi_label: bool | None = None
    classes: Sequence[str] = ()  # that a trained model has
    task: str | None = None
    span_types: Sequence[str] = ()


@dataclass(frozen=True)
class Dataset:
    name: str
    train: Examples
    test: Examples | None = None
    note: str | None = None  # to be shown beside any score on `test`
    columns: Sequence[Any] = ()  # of a table, as in `ColumnSchema`
    validation: Examples | None = None
    left_out: int = 0  # rows of the source that could not be used
    descriptions: Examples | None = None  # of the classes, if the user named them

    @property
    def schema(self) -> ColumnSchema:
        return ColumnSchema(self.columns, self.train.multi_label, task=self.train.task)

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
        train = self.train + other.train
        left_out = self.left_out + other.left_out
        return replace(self, train=train, validation=validation, test=test, left_out=left_out)


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [(len(part), part) if index % 2 else (0, part) for index, part in enumerate(parts)]


def in_natural_order(names: Iterable[str]) -> tuple[str, ...]:
    """Each once."""
    return tuple(sorted(sorted(set(names)), key=natural_order))
