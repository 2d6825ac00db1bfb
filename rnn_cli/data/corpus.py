"""The data of one run, in named parts: training, validation, test and unlabelled."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.identity import text_hashes
from rnn_cli.data.splits import hold_out
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.errors import RnnError, counted, listing
from rnn_cli.system.storage import digest

log = logging.getLogger(__name__)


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
    # From `--classes`: each class's name and descriptions, as `Examples.to_records` gives them.
    descriptions: list[dict[str, Any]] = field(default_factory=list)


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
        is_scored = np.isin(hashes, scored.hashes)
        is_learnt = np.isin(hashes, self.train.hashes)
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


def split_dataset(dataset: Dataset, settings: DataConfig) -> Corpus:
    """Holds out test rows and validation rows, unless the data brings its own."""
    rows = _tidied(dataset, settings)
    descriptions = dataset.descriptions or rows.take([])
    may_go_without = bool(descriptions)
    is_validation = np.arange(len(rows)) >= len(dataset.train)
    is_test = np.zeros(len(rows), bool)
    if dataset.test is None and settings.test_split:
        spare = rows.where(~is_validation) if is_validation.any() else rows
        is_test[~is_validation] = _hold_out(
            spare, settings.test_split, settings.seed, "test", may_go_without
        )
    if is_test.any():
        log.info(
            "No test set was given, so %s (%.0f%%) are set aside as one.",
            counted(int(is_test.sum()), "row"),
            100 * settings.test_split,
        )
    labelled, test = _without_test_rows(rows, is_test, dataset)
    is_validation = is_validation[~is_test]
    if not is_validation.any():
        share = settings.validation_split
        is_validation = _hold_out(labelled, share, settings.seed + 1, "validation", may_go_without)
    record = DataRecord(
        name=dataset.name,
        train=int((~is_validation).sum()),
        validation=int(is_validation.sum()),
        test=len(test or ()),
        fingerprint=dataset.labelled.fingerprint(),
        test_fingerprint=dataset.test.fingerprint() if dataset.test else None,
        held_out=np.flatnonzero(is_test).tolist(),
        columns=list(dataset.columns),
        note=dataset.note,
        validation_rows=np.flatnonzero(is_validation).tolist(),
        left_out=dataset.left_out,
        has_own_validation=dataset.validation is not None,
        descriptions=descriptions.to_records(),
    )
    return Corpus(labelled, is_validation, test, record)


def split_as_recorded(dataset: Dataset, settings: DataConfig, record: DataRecord) -> Corpus:
    """The corpus of an earlier run, or an error if its data has changed."""
    changed = None
    if dataset.labelled.fingerprint() != record.fingerprint:
        changed = " or ".join(filter(None, (settings.source, *settings.extra, settings.validation)))
    elif (dataset.test.fingerprint() if dataset.test else None) != record.test_fingerprint:
        changed = settings.test or settings.source
    if changed:
        raise RnnError(
            f"{changed} has changed since this run began. Restore it, train again, or score a "
            "file of new rows with `rnn evaluate --data FILE`."
        )
    rows = _tidied(dataset, settings)
    is_test = np.isin(np.arange(len(rows)), record.held_out)
    labelled, test = _without_test_rows(rows, is_test, dataset)
    is_validation = np.isin(np.arange(len(labelled)), record.validation_rows)
    return Corpus(labelled, is_validation, test, record)


def _tidied(dataset: Dataset, settings: DataConfig) -> Examples:
    known = dataset.descriptions.target.schema() if dataset.descriptions else ColumnSchema()
    rows = replace(dataset.labelled, target=dataset.labelled.target.tidied(settings, known))
    check_labels(dataset.name, rows, dataset.descriptions)
    return rows


def _without_test_rows(
    rows: Examples, is_test: np.ndarray, dataset: Dataset
) -> tuple[Examples, Examples | None]:
    """The other rows, and the test set: those rows, or else the data's own."""
    test = dataset.test
    if is_test.any():
        test = rows.where(is_test)
        rows = rows.where(~is_test)
    known = rows + dataset.descriptions if dataset.descriptions else rows
    return rows, test.as_test_for(known.target.schema()) if test else None


def check_labels(source: str, rows: Examples, descriptions: Examples | None = None) -> None:
    if not descriptions:  # which were checked, and make any number of rows enough
        rows.target.check(source)
    elif others := [name for name in rows.target.names if name not in descriptions.target.names]:
        log.warning(
            "%s has labels that are not among the classes: %s. They are learnt too.",
            source,
            listing(others),
        )


def _hold_out(
    rows: Examples, share: float, seed: int, purpose: str, may_go_without: bool
) -> np.ndarray:
    held = hold_out(rows, share, seed)
    if share and not (held.any() or may_go_without):
        raise RnnError(
            f"Too few different texts ({len(set(rows.hashes))}) to spare any for {purpose}. "
            f"Add rows, or go without: --set data.{purpose}_split=0"
        )
    return held
