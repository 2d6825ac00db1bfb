"""The data of one run, in named parts: training, validation, test and unlabelled."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.families import with_families
from rnn_cli.data.identity import text_hashes
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.errors import counted
from rnn_cli.system.storage import digest

log = logging.getLogger(__name__)

PART_NAMES = ("train", "validation", "test")


@dataclass(frozen=True)
class DataRecord:
    """What a run remembers of its data, to find the same rows again or to tell that it cannot."""

    name: str
    train: int
    validation: int
    test: int
    fingerprint: str  # of all the sources' rows but those of a test part
    test_fingerprint: str | None
    held_out: list[int]  # the source's rows that are the test set, if it has none of its own
    columns: list[Any]  # as in `ColumnSchema`
    note: str | None
    validation_rows: list[int] = field(default_factory=list)  # among the labelled ones
    kept: bool = False  # whether the run holds the rows themselves, for want of a file
    unlabelled: int = 0
    unlabelled_fingerprint: str | None = None
    left_out: int = 0  # rows of the source that could not be used
    has_own_validation: bool = False  # as against rows that were split off
    other_columns: dict[str, Any] = field(default_factory=dict)  # as in `OtherColumns`
    notation: str | None = None  # as in `ColumnSchema`
    inherited_test: int = 0  # under `--from`: so many of the first test rows were the old run's
    split: str = ""  # how the parts were made, for people
    # From `--classes`: each class's name and descriptions, as `Examples.to_records` gives them.
    descriptions: list[dict[str, Any]] = field(default_factory=list)
    side_columns: list[dict[str, Any]] = field(default_factory=list)  # as in `ColumnSchema`

    @property
    def schema(self) -> ColumnSchema:
        """Where a file like the run's own has its cells."""
        return ColumnSchema(
            self.columns,
            notation=self.notation,
            pair=self.other_columns.get("pair"),
            side_columns=self.side_columns,
        )


@dataclass(frozen=True)
class Corpus:
    labelled: Examples  # training and validation rows, in the source's order
    is_validation: np.ndarray
    test: Examples | None
    record: DataRecord
    unlabelled: Sequence[str] = ()

    @cached_property
    def train(self) -> Examples:
        return self.labelled.where(~self.is_validation)

    @cached_property
    def validation(self) -> Examples:
        return self.labelled.where(self.is_validation)

    @cached_property
    def descriptions(self) -> Examples:
        return Examples.from_records(self.record.descriptions)

    @cached_property
    def with_descriptions(self) -> Examples:
        """The labelled rows and those, which together have every class."""
        return self.labelled + self.descriptions

    def row_parts(self) -> np.ndarray:
        """(rows, [its text's hash, its place in `PART_NAMES`]): to find them again by."""
        test = self.test or self.labelled.take([])
        parts = np.append(self.is_validation, np.full(len(test), 2)).astype(np.uint64)
        return np.column_stack([np.append(self.labelled.hashes, test.hashes), parts])

    def row_families(self) -> np.ndarray:
        """In the same order. The test rows are numbered apart."""
        test = self.test or self.labelled.take([])
        return np.append(self.labelled.families, test.families).astype(np.int32)

    def with_every_family(self) -> "Corpus":
        """Rows that were never split, such as a test file's, have none yet."""

        def completed(rows: Examples) -> Examples:
            return with_families(rows) if any(info.family is None for info in rows.info) else rows

        return replace(
            self, labelled=completed(self.labelled), test=self.test and completed(self.test)
        )

    def without_validation(self) -> "Corpus":
        """Its validation rows become training rows."""
        return replace(self, is_validation=np.zeros(len(self.labelled), bool))

    def as_kept(self) -> "Corpus":
        """For rows that no file has. The run will hold them, and its record describes them."""
        record = replace(
            self.record,
            train=len(self.train),
            validation=len(self.validation),
            test=len(self.test or ()),
            fingerprint=self.labelled.fingerprint(),
            test_fingerprint=self.test.fingerprint() if self.test else None,
            validation_rows=np.flatnonzero(self.is_validation).tolist(),
            kept=True,
        )
        return replace(self, record=record)

    def with_unlabelled(self, texts: Sequence[str]) -> "Corpus":
        """Those that are in another part are left out."""
        hashes = text_hashes(texts)
        scored = self.validation + self.test if self.test else self.validation
        is_scored = np.isin(hashes, text_hashes(scored.texts + (scored.inputs.pairs or [])))
        is_learnt = np.isin(hashes, text_hashes(self.train.texts))
        texts = list(compress(texts, ~(is_scored | is_learnt)))
        notice = f"{counted(len(texts), 'unlabelled text')}."
        if is_scored.any() or is_learnt.any():
            notice += (
                f" Left out: {is_scored.sum():,} that are validation or test texts, and "
                f"{(is_learnt & ~is_scored).sum():,} that are training texts."
            )
        log.info("%s", notice)
        record = replace(self.record, unlabelled=len(texts), unlabelled_fingerprint=digest(texts))
        return replace(self, record=record, unlabelled=texts)
