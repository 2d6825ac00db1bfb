"""Labelled rows, as a source gave them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from rnn_cli.data.identity import row_hashes, text_hashes
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.schema import Dialect, KnownLabels, Schema
from rnn_cli.data.target import Target
from rnn_cli.errors import RnnError
from rnn_cli.system.storage import digest

SomeTarget = TypeVar("SomeTarget", bound=Target)


class Origin(NamedTuple):
    """Where a user finds a row."""

    file: str
    row: int  # as a spreadsheet would show it


class RowInfo(NamedTuple):
    """Metadata of a row. No model is given any of it."""

    origin: Origin | None = None
    groups: tuple[str | None, ...] = ()  # such as its customer, and its agent
    time: float | None = None  # in seconds, if it is a date
    split: str | None = None  # if its file marks it as train, validation or test
    split_group: int | None = None  # as `with_split_groups` finds it
    fold: int | None = None  # for the evidence, where it must share one with other rows
    other_cells: Mapping[str, Any] | None = None  # that no model reads, for `rnn audit` to show
    soft_label: Any = None  # a teacher's prediction, trained on in place of the label


@dataclass(frozen=True)
class Examples(Generic[SomeTarget]):
    inputs: Inputs
    target: SomeTarget
    info: list[RowInfo]

    @classmethod
    def from_inputs(
        cls, inputs: Inputs | Iterable[str], target: SomeTarget
    ) -> "Examples[SomeTarget]":
        """Build examples from named inputs, or from plain texts."""
        if not isinstance(inputs, Inputs):
            inputs = Inputs.from_texts(inputs)
        return cls(inputs, target, [RowInfo()] * len(inputs))

    def __len__(self) -> int:
        return len(self.inputs)

    def __add__(self, other: "Examples") -> "Examples[SomeTarget]":
        """Concatenate two sets of examples of the same task."""
        if not len(other):
            return self
        if not len(self):
            return other
        if self.task != other.task:
            raise RnnError(f"Cannot join data for {self.task} with data for {other.task}.")
        inputs = self.inputs + other.inputs
        return Examples(inputs, self.target + other.target, self.info + other.info)

    def take(self, rows: Iterable[int]) -> "Examples[SomeTarget]":
        """Return the rows at these indices."""
        rows = list(rows)
        subset = Examples(
            self.inputs.take(rows), self.target.take(rows), [self.info[n] for n in rows]
        )
        if "hashes" in vars(self):
            vars(subset)["hashes"] = self.hashes[rows]
        return subset

    def where(self, keep: np.ndarray) -> "Examples[SomeTarget]":
        return self.take(np.flatnonzero(keep).tolist())

    def with_info(self, name: str, values: Iterable[Any]) -> "Examples[SomeTarget]":
        """Return a copy with a new value for each row in one field of `RowInfo`."""
        pairs = zip(self.info, values, strict=True)
        index = RowInfo._fields.index(name)  # `_replace` would take a second on 250,000 rows
        info = [
            RowInfo._make((*row_info[:index], value, *row_info[index + 1 :]))
            for row_info, value in pairs
        ]
        changed = replace(self, info=info)
        if "hashes" in vars(self):
            vars(changed)["hashes"] = self.hashes
        return changed

    @property
    def texts(self) -> list[str]:
        return self.inputs.texts

    @property
    def task(self) -> str:
        """As `data.task` names it."""
        return self.target.task

    @cached_property
    def hashes(self) -> np.ndarray:
        return row_hashes(self.inputs)

    @property
    def text_hashes(self) -> np.ndarray:
        """A hash of each row's texts, whatever its other columns hold."""
        if not (columns := self.inputs.tabular_columns):
            return self.hashes
        has_text = np.array([bool(text.strip()) for text in self.texts], bool)
        return np.where(has_text, row_hashes(self.inputs.without(columns)), self.hashes)

    @cached_property
    def unit_hashes(self) -> np.ndarray:
        """Hashes of the units by which overlap with the training data is measured."""
        units = self.target.overlap_units(self.texts)
        return self.text_hashes if units is None else text_hashes(units)

    @cached_property
    def split_groups(self) -> np.ndarray:
        """Each row's split group, numbered from 0. A row without one is grouped by its text."""
        keys: list[Any] = [info.split_group for info in self.info]
        if None in keys:
            by_text = zip(keys, map(str, self.hashes.tolist()), strict=True)
            keys = [text if group is None else group for group, text in by_text]
        numbers: dict[Any, int] = {}
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)

    def marked_as(self, split: str) -> np.ndarray:
        return np.array([info.split == split for info in self.info], bool)

    def fingerprint(self, without: Iterable[str] = ()) -> str:
        columns = self.inputs.without(without).as_written().columns.values()
        return digest(chain(*columns, self.target.fingerprint_parts()))

    def get_label(self, row: int) -> Any:
        """Return a row's label, in the form that a prediction has."""
        return self.target.get_label(row, self.texts[row])

    def locate(self, row: int) -> str:
        """Return where a user finds a row, for a message."""
        origin = self.info[row].origin
        return f"{origin.file}, row {origin.row:,}" if origin else f"Row {row + 1:,}"

    def find_conflicts(self) -> list[list[int]]:
        """Return the row indices of each text that occurs again with another label."""
        _, groups, sizes = np.unique(self.hashes, return_inverse=True, return_counts=True)
        copies = defaultdict(list)
        for row in np.flatnonzero(sizes[groups] > 1).tolist():
            copies[groups[row]].append(row)
        return [
            rows
            for rows in copies.values()
            if any(self.get_label(row) != self.get_label(rows[0]) for row in rows)
        ]

    def align_as_test(
        self, label_set: KnownLabels, allow_unknown_labels: bool = False
    ) -> "Examples":
        """Spell the labels as the training data does, and check that the model knows them."""
        target = self.target.align_labels("The test set", label_set)
        target.check_unseen(label_set, allow_unknown_labels)
        return replace(self, target=target)

    def to_records(self) -> list[dict[str, Any]]:
        """Return the rows as dicts for JSON Lines, which `rnn train --data` reads."""
        return [
            inputs | self.target.to_record(row, self.texts[row])
            for row, inputs in enumerate(self.inputs.as_portable().rows())
        ]


@dataclass(frozen=True)
class Dataset:
    name: str
    train: Examples
    schema: Schema
    dialect: Dialect = Dialect()
    validation: Examples | None = None
    test: Examples | None = None
    note: str | None = None  # to be shown beside any score on `test`
    left_out: int = 0  # rows of the source that could not be used
    descriptions: Examples | None = None  # of the classes, if the user named them

    @property
    def labelled(self) -> Examples:
        """The training rows, then those of any validation split."""
        return self.train + self.validation if self.validation else self.train

    @property
    def all_rows(self) -> Examples:
        return self.labelled + self.test if self.test else self.labelled

    @property
    def rows_to_score(self) -> Examples:
        """The test split, or the rows that are marked as test, or else all the rows."""
        return self.test or self.train.where(self.train.marked_as("test")) or self.train

    def fingerprint(self, without: Iterable[str] = ()) -> str:
        """Return a digest of the rows, leaving out the inputs that have these keys."""
        of_test = self.test.fingerprint(without) if self.test else ""
        return digest([self.labelled.fingerprint(without), of_test])

    def __add__(self, other: "Dataset") -> "Dataset":
        """Concatenate two datasets, split by split."""

        def joined(first: Examples | None, second: Examples | None) -> Examples | None:
            return first + second if first and second else first or second

        marker = [] if self.schema.with_role("part") else other.schema.with_role("part")
        return replace(
            self,
            train=self.train + other.train,
            schema=self.schema.plus(marker),
            validation=joined(self.validation, other.validation),
            test=joined(self.test, other.test),
            left_out=self.left_out + other.left_out,
        )
