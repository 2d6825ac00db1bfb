"""`--from`: a run's settings, on its rows and newly labelled ones.

No old text changes sides, so the two runs compare.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rnn_cli.config.checks import READING_KEYS
from rnn_cli.config.loading import load_config
from rnn_cli.config.schema import DataConfig
from rnn_cli.data.corpus import Corpus, check_labels
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.splits import hold_out
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.errors import RnnError, counted, listing
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.readers.reading import read_parts
from rnn_cli.reporting.comparison import paired_differences
from rnn_cli.runs.folder import open_run
from rnn_cli.workflows.configuring import Sources
from rnn_cli.workflows.request import Request, own_encoder

log = logging.getLogger(__name__)

KEYS_OF_THE_NEW_DATA = (*READING_KEYS, "data.source", "data.extra")


def update_request(
    earlier: SavedPredictor, sources: Sources, overrides: Mapping[str, Any] | None
) -> Request:
    run = earlier.run
    overrides = {**(overrides or {}), **sources.as_settings()}
    in_memory = sources.in_memory()
    if {"data.test", "data.validation"} & {*overrides} or {"test", "validation"} & {*in_memory}:
        raise RnnError("--from keeps the run's test and validation rows, so it takes no others.")
    if "data.classes" in overrides:
        raise RnnError("--from keeps the run's classes. To add one, label some rows with it.")
    old = run.corpus(may_have_grown=True)
    reading = {key: overrides.pop(key) for key in KEYS_OF_THE_NEW_DATA if key in overrides}
    config = load_config(run.config, overrides)
    if "data.source" not in reading and not in_memory:
        raise RnnError("--from needs the new rows: add --data FILE.")
    settings = load_config(None, {"data.label_separator": config.data.label_separator} | reading)
    new = read_parts(settings.data, in_memory, schema=earlier.task.schema(run.data.columns))
    seen = np.union1d(run.labelled_hashes(), run.unlabelled_hashes())

    corpus = grown(old, new, config.data, seen)
    return Request.settled("update", config, corpus, own_encoder(earlier, config))


def compared_with(earlier: SavedPredictor, result: dict[str, Any]) -> dict[str, Any]:
    """Adds how a run does against the one that it updates, on rows that neither learnt."""
    later = SavedPredictor(open_run(Path(result["run"])))
    test = later.run.corpus().test
    paired = paired_differences([earlier, later], [test, test]) if test else []
    return result | {"from": str(earlier.run.path), "paired": paired}


def grown(old: Corpus, new: Dataset, settings: DataConfig, seen: np.ndarray) -> Corpus:
    """New texts are split as the old ones were, but a part that came as a file takes none of them.

    Texts whose hashes are among the `seen` have been learnt from, so none becomes a test row.
    """
    known = old.with_descriptions.target.schema()
    added = _like_the_old(new, known)
    old_test = old.test or old.labelled.take([])
    labelled = _relabelled(old.labelled, added)
    test = _relabelled(old_test, added)
    before = old.labelled + old_test
    after = labelled + test
    changed = sum(before.answer(row) != after.answer(row) for row in range(len(before)))
    added = _relabelled(added.where(~np.isin(added.hashes, before.hashes)), added)
    log.info("%s new, and %s relabelled.", counted(len(added), "row"), f"{changed:,}")
    if classes := [name for name in added.target.schema().classes if name not in known.classes]:
        log.info("New classes: %s.", listing(classes))

    is_test = hold_out(added, settings.test_split if old.record.held_out else 0, settings.seed)
    is_test &= ~np.isin(added.hashes, seen)
    test += added.where(is_test)
    added = added.where(~is_test)
    share = 0 if settings.validation else settings.validation_split
    is_validation = np.append(old.is_validation, hold_out(added, share, settings.seed + 1))
    labelled += added
    check_labels(new.name, labelled, old.descriptions)
    if new.test:
        test += new.test.where(
            ~np.isin(new.test.hashes, np.union1d(seen, (labelled + test).hashes))
        )
    matched = test.as_test_for((labelled + old.descriptions).target.schema()) if test else None
    name = f"{old.record.name} + {new.name}"
    columns = old.record.columns if len(old.labelled) else list(new.columns)
    record = replace(
        old.record,
        name=name,
        columns=columns,
        unlabelled=0,
        unlabelled_fingerprint=None,
        left_out=new.left_out,
    )
    return Corpus(labelled, is_validation, matched, record).as_kept()


def _like_the_old(new: Dataset, known: ColumnSchema) -> Examples:
    """The rows often come back from a CSV file of ours, where some cells had to be guarded."""
    rows = new.labelled
    texts, target = rows.target.conformed(new.name, known).unguarded(rows.texts)
    return Examples(rows.inputs.with_texts(texts), target, rows.info)


def _relabelled(rows: Examples, newer: Examples) -> Examples:
    """A text takes the last label that it has among the `newer` rows."""
    newest = {key: len(rows) + row for row, key in enumerate(newer.hashes.tolist())}
    chosen = [newest.get(key, row) for row, key in enumerate(rows.hashes.tolist())]
    if rows.target.repeats_may_differ:  # so a label that is given again stays, beside any others
        given_again = set(_labelled_texts(newer))
        pairs = enumerate(_labelled_texts(rows))
        chosen = [row if pair in given_again else chosen[row] for row, pair in pairs]
    relabelled = (rows + newer).take(chosen)
    inputs = relabelled.inputs if rows.target.points_into_text else rows.inputs
    return Examples(inputs, relabelled.target, rows.info)


def _labelled_texts(rows: Examples) -> list[tuple[int, Any]]:
    return [(key, rows.answer(row)) for row, key in enumerate(rows.hashes.tolist())]
