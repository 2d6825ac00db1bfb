"""The data of one run: its classes, and its training, validation and test rows."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.labels import Labels, unify_spellings
from rnn_cli.data.splits import hold_out
from rnn_cli.decoding import user_path
from rnn_cli.errors import RnnError, counted, listing

log = logging.getLogger(__name__)

MAX_CLASSES = 2_000


@dataclass(frozen=True)
class DataRecord:
    """What a run remembers of its data, to find the same rows again or to tell that it cannot."""

    name: str
    train: int
    validation: int
    test: int
    fingerprint: str  # of all the source's rows but those of a test part
    test_fingerprint: str | None
    held_out: list[int]  # the source's rows that are the test set, if it has none of its own
    columns: list[str]
    note: str | None


@dataclass(frozen=True)
class Corpus:
    labels: Labels
    labelled: Examples  # training and validation rows, in the source's order
    is_validation: np.ndarray
    test: Examples | None
    record: DataRecord

    @cached_property
    def train(self) -> Examples:
        return self.labelled.take(np.flatnonzero(~self.is_validation))

    @cached_property
    def validation(self) -> Examples:
        return self.labelled.take(np.flatnonzero(self.is_validation))


def load_corpus(settings: DataConfig, before: DataRecord | None = None) -> Corpus:
    """With `before`, the corpus of that earlier run, or an error if its data has changed."""
    dataset = read_dataset(settings, settings.source, before.name if before else None)
    rows, test = dataset.train, dataset.test
    if settings.test:
        given = read_dataset(settings, settings.test, None, dataset.columns, rows.multi_label)
        test, dataset = given.test or given.train, replace(dataset, note=given.note)
    fingerprint, test_fingerprint = rows.fingerprint(), test.fingerprint() if test else None
    if before and (fingerprint, test_fingerprint) != (before.fingerprint, before.test_fingerprint):
        changed = settings.source if fingerprint != before.fingerprint else settings.test
        raise RnnError(
            f"{changed or settings.source} has changed since this run began. Restore it, train "
            "again, or score a file of new rows with `rnn evaluate --data FILE`."
        )

    rows = unify_spellings(rows)
    if rows.multi_label and not settings.label_separator and {*map(len, rows.labels)} == {1}:
        rows = replace(rows, multi_label=False)  # lists, but of one label each
    _check_classes(settings.source, rows)

    is_test = np.zeros(len(rows), bool)
    if before:
        is_test[before.held_out] = True
    elif test is None and settings.test_split:
        is_test = _hold_out(rows, settings.test_split, settings.seed, "test")
        log.info(
            "No test set was given, so %s (%.0f%% of each class) are held out as one.",
            counted(int(is_test.sum()), "row"),
            100 * settings.test_split,
        )
    if is_test.any():
        rows, test = rows.take(np.flatnonzero(~is_test)), rows.take(np.flatnonzero(is_test))

    labels = Labels.of(rows)
    test = match_labels(test, labels) if test else None
    is_validation = _hold_out(rows, settings.validation_split, settings.seed + 1, "validation")
    record = DataRecord(
        name=dataset.name,
        train=int((~is_validation).sum()),
        validation=int(is_validation.sum()),
        test=len(test or ()),
        fingerprint=fingerprint,
        test_fingerprint=test_fingerprint,
        held_out=np.flatnonzero(is_test).tolist(),
        columns=list(dataset.columns),
        note=dataset.note,
    )
    return Corpus(labels, rows, is_validation, test, record)


def read_dataset(
    settings: DataConfig,
    source: str,
    name: str | None = None,
    known_columns: tuple[str, ...] = (),
    multi_label: bool = False,
) -> Dataset:
    # Imported here, so that a command that only predicts does not load the readers.
    if source == "imdb":
        from rnn_cli.data.imdb import load_imdb

        return load_imdb(name)
    from rnn_cli.data.sources import read_source

    return read_source(user_path(source), settings, known_columns, multi_label)


def match_labels(test: Examples, labels: Labels) -> Examples:
    """Test rows in the training data's spelling. A label new to the model counts as a mistake."""
    test = unify_spellings(test, labels.names)
    if not labels.multi_label and any(len(own) != 1 for own in test.labels):
        raise RnnError("Some test rows have several labels or none, but the model gives one each.")
    counts = Counter(label for own in test.labels for label in own)
    unseen = [label for label in counts if label not in labels.names]
    if unseen and len(unseen) == len(counts):
        raise RnnError(
            f"The test labels ({listing(unseen, 5)}) are not the training labels "
            f"({listing(labels.names, 5)}). Check data.label, and spell them alike. "
            "For texts without labels, use `rnn predict`."
        )
    if unseen:
        log.warning(
            "Never seen in training: %s. The test rows with them (%d) count as mistakes.",
            listing(unseen, 5),
            sum(counts[label] for label in unseen),
        )
    return replace(test, multi_label=labels.multi_label)


def _check_classes(source: str, rows: Examples) -> None:
    counts = Counter(label for own in rows.labels for label in own)
    if len(counts) < (1 if rows.multi_label else 2):
        found = f"only one class, {listing(counts)}" if counts else "no labels"
        raise RnnError(f"{source} has {found}. Add rows of another class, or check data.label.")
    if len(counts) > MAX_CLASSES:
        raise RnnError(
            f"{source} has {len(counts):,} different labels ({listing(counts, 3)}); the limit is "
            f"{MAX_CLASSES:,}. Check data.label, or data.label_separator if a cell holds several."
        )
    if not rows.multi_label and max(counts.values()) == 1:
        raise RnnError(f"{source}: no label occurs twice ({listing(counts, 3)}). Check data.label.")


def _hold_out(rows: Examples, share: float, seed: int, purpose: str) -> np.ndarray:
    held = hold_out(rows, share, seed)
    if share and not held.any():
        raise RnnError(
            f"Too few rows ({len(rows)}) to spare any for {purpose}. Add rows, or go without: "
            f"--set data.{purpose}_split=0"
        )
    return held
