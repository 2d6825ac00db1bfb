"""A run's rows: where to find them again, and which texts it has learnt."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.corpus import Corpus, split_as_recorded
from rnn_cli.data.examples import Examples
from rnn_cli.data.identity import text_hashes
from rnn_cli.runs import migration
from rnn_cli.runs.folder import KEPT_ROWS, KEPT_TEST_ROWS, Run
from rnn_cli.system.storage import read_array, write_text

# Each holds `text_hashes`.
LABELLED_TEXTS = "trained-texts.npy"  # whose labels the run learnt, itself or from another model
UNLABELLED_TEXTS = "unlabelled-texts.npy"  # that it learnt from without their labels


def corpus_of(run: Run, settings: DataConfig | None = None, may_have_grown: bool = False) -> Corpus:
    """The very rows that the run began with, or an error if its data has changed.

    If the source `may_have_grown`, rows that were added at its end are passed over.
    """
    record = run.data
    if record.kept:
        has_rows = record.train + record.validation > 0
        labelled = run.read(KEPT_ROWS, _read_rows) if has_rows else Examples([], [])
        is_validation = np.isin(np.arange(len(labelled)), record.validation_rows)
        test = run.read(KEPT_TEST_ROWS, _read_rows) if record.test else None
        return Corpus(labelled, is_validation, test, record)
    from rnn_cli.readers.reading import read_parts

    settings = settings or run.config.data
    rows_then = record.train + record.validation + len(record.held_out)
    rows_at_most = rows_then if may_have_grown else None
    if corpus := migration.corpus_of_earlier_format(run, settings, rows_at_most):
        return corpus
    dataset = read_parts(settings, name=record.name).first_rows(rows_at_most)
    return split_as_recorded(dataset, settings, record)


def keep_rows(folder: Path, corpus: Corpus) -> None:
    for name, rows in ((KEPT_ROWS, corpus.labelled), (KEPT_TEST_ROWS, corpus.test)):
        if rows:
            lines = (json.dumps(record, ensure_ascii=False) for record in rows.to_records())
            write_text(folder / name, "\n".join(lines) + "\n")


def _read_rows(path: Path) -> Examples:
    return Examples.from_records([json.loads(line) for line in path.read_bytes().splitlines()])


def was_trained_on(run: Run, texts: Sequence[str]) -> np.ndarray | None:
    """Whether the run learnt each text's label. None if its folder does not say."""
    if not run.has(LABELLED_TEXTS):
        return None
    stored = run.read(LABELLED_TEXTS, read_array)
    found = np.isin(text_hashes(texts), stored)
    if (older_hashes := migration.hashes_as_stored(run, list(texts))) is not None:
        found |= np.isin(older_hashes, stored)
    return found


def labelled_hashes(run: Run) -> np.ndarray:
    """Of the texts whose labels it learnt. An older run needs its data for this."""
    if migration.knows_its_texts(run):
        return run.read(LABELLED_TEXTS, read_array)
    return migration.learnt_rows(run, corpus_of(run, may_have_grown=True)).hashes


def unlabelled_hashes(run: Run) -> np.ndarray:
    return run.read(UNLABELLED_TEXTS, read_array) if run.has(UNLABELLED_TEXTS) else text_hashes([])
