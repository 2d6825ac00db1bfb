"""`--from`: a run's settings, on its rows and newly labelled ones.

No old text changes sides, so the two runs compare. Only under `data.time` do the parts move on.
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
from rnn_cli.data.corpus import PART_NAMES, Corpus, DataRecord
from rnn_cli.data.examples import Dataset, Examples, OtherColumns
from rnn_cli.data.families import with_families
from rnn_cli.data.identity import unguarded
from rnn_cli.data.inputs import PAIR
from rnn_cli.data.splitting import (
    TEST,
    TRAIN,
    UNKNOWN,
    VALIDATION,
    announce_columns,
    check_labels,
    described_split,
    held_out_for,
)
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.errors import RnnError, counted, listing
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.readers.reading import read_parts
from rnn_cli.reporting.comparison import paired_differences
from rnn_cli.runs.folder import open_run
from rnn_cli.runs.run import Run
from rnn_cli.tasks.capabilities import SuggestsLabels, require
from rnn_cli.workflows.configuring import Sources
from rnn_cli.workflows.request import Request, own_encoder

log = logging.getLogger(__name__)

KEYS_OF_THE_NEW_DATA = (*READING_KEYS, "data.source", "data.extra")


def update_request(
    earlier: SavedPredictor, sources: Sources, overrides: Mapping[str, Any] | None
) -> Request:
    require(earlier.task, SuggestsLabels, "--from")
    run = earlier.run
    overrides = {**(overrides or {}), **sources.as_settings()}
    in_memory = sources.in_memory()
    if {"data.test", "data.validation"} & {*overrides} or {"test", "validation"} & {*in_memory}:
        raise RnnError("--from keeps the run's test and validation rows, so it takes no others.")
    if "data.classes" in overrides:
        raise RnnError("--from keeps the run's classes. To add one, label some rows with it.")
    if "data.columns" in overrides:
        raise RnnError("--from keeps the run's columns. To read others, train afresh.")
    reading = {key: overrides.pop(key) for key in KEYS_OF_THE_NEW_DATA if key in overrides}
    config = load_config(run.config, overrides)
    splitting = _splitting_settings(run, reading)
    old = run.corpus(load_config(run.config, splitting).data)
    was_corrected = old.record.fingerprint != run.data.fingerprint or (
        old.record.test_fingerprint != run.data.test_fingerprint
    )
    if "data.source" in reading or in_memory:
        carried = {"data.label_separator": config.data.label_separator}
        settings = load_config(None, carried | reading | splitting).data
        new = read_parts(settings, in_memory, schema=run.schema_for(earlier.task))
    elif was_corrected:
        others = OtherColumns(**old.record.other_columns)
        new = Dataset("corrections", old.labelled.take([]), other_columns=others)
    else:
        raise RnnError("--from needs the new rows: add --data FILE.")
    config = load_config(config, splitting)
    seen = np.union1d(run.labelled_hashes(), run.unlabelled_hashes())
    corpus = grown(old, new, config.data, seen)
    return Request.settled("update", config, corpus, own_encoder(earlier, config))


def _splitting_settings(run: Run, reading: dict[str, Any]) -> dict[str, Any]:
    """The run's own, under the names that its first file had, unless they are set anew."""
    columns = OtherColumns(**run.data.other_columns)
    own = run.config.data
    settings: dict[str, Any] = {"data.group": columns.group or own.group, "data.time": columns.time}
    if reading.get("data.time"):
        settings["data.group"] = None
    settings["data.day_first"] = own.day_first
    return settings | {key: reading[key] for key in settings if key in reading}


def compared_with(earlier: SavedPredictor, result: dict[str, Any]) -> dict[str, Any]:
    """Adds how a run does against the one that it updates, on the old test rows.

    New rows would be unfair: `--pick` chose them as hard, or the old model filled in their labels.
    Under `data.time`, the old test rows are learnt now, so the newest rows serve.
    """
    later = SavedPredictor(open_run(Path(result["run"])))
    test = later.run.corpus().test
    if test and later.run.config.data.time:
        test = test.where(~earlier.run.was_trained_on(test.inputs))
    elif test:
        test = test.take(range(later.run.data.inherited_test))
    paired = paired_differences([earlier, later], [test, test]) if test else []
    return result | {"from": str(earlier.run.path), "paired": paired}


def grown(old: Corpus, new: Dataset, settings: DataConfig, seen: np.ndarray) -> Corpus:
    """Texts whose hashes are among the `seen` have been learnt from, so none is drawn to test."""
    known = old.with_descriptions.target.schema()
    before = old.labelled + old.test if old.test else old.labelled
    given = _like_the_old(new, known) if len(new.labelled) else before.take([])
    after = _relabelled(before, given)
    changed = sum(before.answer(row) != after.answer(row) for row in range(len(before)))
    added = _relabelled(given.where(~np.isin(given.hashes, before.hashes)), given)
    if new.test:
        unseen = new.test.where(
            ~np.isin(new.test.hashes, np.union1d(seen, (before + added).hashes))
        )
        added += unseen.with_info("part", ["test"] * len(unseen))
    log.info("%s new, and %s relabelled.", counted(len(added), "row"), f"{changed:,}")
    if classes := [name for name in added.target.schema().classes if name not in known.classes]:
        log.info("New classes: %s.", listing(classes))

    rows = with_families(after + added)
    others = new.other_columns
    others = others._replace(
        group=others.group or old.record.other_columns.get("group"), pair=old.record.schema.pair
    )
    announce_columns(rows, others, settings)
    old_parts = old.row_parts()[:, 1].astype(int)
    if settings.time:
        parts = _parts_by_time(rows, old_parts, old.record, settings)
        split = described_split(
            rows, dict.fromkeys(("test", "validation"), False), others, settings
        )
    else:
        parts = _parts_beside_the_old(rows, old_parts, old.record, settings, seen)
        split = "the old rows keep their parts, and the new ones are split as those were"
    labelled = rows.where(parts != TEST)
    check_labels(new.name, labelled, old.descriptions)
    test = rows.where(parts == TEST)
    matched = test.as_test_for((labelled + old.descriptions).target.schema()) if test else None
    record = replace(
        old.record,
        name=f"{old.record.name} + {new.name}",
        columns=old.record.columns if len(old.labelled) else list(new.columns),
        unlabelled=0,
        unlabelled_fingerprint=None,
        left_out=new.left_out,
        other_columns=others._asdict(),
        split=split,
        inherited_test=len(old.test or ()),
    )
    return Corpus(labelled, parts[parts != TEST] == VALIDATION, matched, record).as_kept()


def _parts_beside_the_old(
    rows: Examples, old_parts: np.ndarray, old: DataRecord, settings: DataConfig, seen: np.ndarray
) -> np.ndarray:
    """A new row goes where its file or an old row of its family says, or else is drawn."""
    count = len(old_parts)
    part_of_family = np.full(len(rows), UNKNOWN)
    for part in (TEST, VALIDATION, TRAIN):  # the last wins: one learnt row spoils the family
        part_of_family[rows.families[:count][old_parts == part]] = part
    parts = part_of_family[rows.families]
    for part, name in enumerate(PART_NAMES):
        parts[rows.marked_as(name)] = part
    parts[:count] = old_parts
    was_seen = np.isin(rows.families, rows.families[np.isin(rows.hashes, seen)])
    if old.held_out:  # a part that came as a file takes no drawn rows
        _draw(parts, TEST, (parts == UNKNOWN) & ~was_seen, rows, settings)
    if not settings.validation:
        _draw(parts, VALIDATION, parts == UNKNOWN, rows, settings)
    return np.where(parts == UNKNOWN, TRAIN, parts)


def _parts_by_time(
    rows: Examples, old_parts: np.ndarray, old: DataRecord, settings: DataConfig
) -> np.ndarray:
    """Or rows newer than the test set would be learnt. A part that came as a file stays."""
    parts = np.full(len(rows), UNKNOWN)
    for part, is_drawn in ((TEST, bool(old.held_out)), (VALIDATION, not old.has_own_validation)):
        if not is_drawn:
            parts[np.flatnonzero(old_parts == part)] = part
    if old.held_out:
        _draw(parts, TEST, parts == UNKNOWN, rows, settings)
    if not old.has_own_validation:
        _draw(parts, VALIDATION, parts == UNKNOWN, rows, settings)
    return np.where(parts == UNKNOWN, TRAIN, parts)


def _draw(
    parts: np.ndarray, part: int, is_spare: np.ndarray, rows: Examples, settings: DataConfig
) -> None:
    is_drawn = held_out_for(PART_NAMES[part], rows.where(is_spare), settings)
    parts[np.flatnonzero(is_spare)[is_drawn]] = part


def _like_the_old(new: Dataset, known: ColumnSchema) -> Examples:
    """The rows often come back from a CSV file of ours, where some cells had to be guarded."""
    rows = new.labelled
    texts, target = rows.target.conformed(new.name, known).unguarded(rows.texts)
    inputs = rows.inputs.with_texts(texts)
    if inputs.pairs:
        inputs = inputs.with_cells(PAIR, map(unguarded, inputs.pairs))
    return Examples(inputs, target, rows.info)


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
