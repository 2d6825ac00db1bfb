"""`--from`: a run's settings, on its rows and newly labelled ones.

No old text changes sides, so the two runs compare. Only under `data.time` do the splits move on.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np

from rnn_cli.config.checks import READING_KEYS
from rnn_cli.config.loading import load_config
from rnn_cli.config.schema import Config, DataConfig
from rnn_cli.data.dataset_splits import DatasetInfo, DatasetSplits
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.provenance import SPLIT_NAMES, TEST, TRAIN, VALIDATION
from rnn_cli.data.split_groups import with_split_groups
from rnn_cli.data.splitting import (
    UNKNOWN,
    check_column_settings,
    check_labels,
    describe_split,
    draw_split,
    with_test_file,
)
from rnn_cli.errors import RnnError, format_list, pluralize
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.readers.advice import read_with_checked_suggestions
from rnn_cli.readers.context import NoLabelsError
from rnn_cli.readers.reading import read_sources
from rnn_cli.reporting.comparison import paired_tests, predict_rows
from rnn_cli.runs.folder import open_run
from rnn_cli.runs.run import Run
from rnn_cli.tasks import task_factory
from rnn_cli.workflows.configuring import Sources
from rnn_cli.workflows.request import TrainRequest, reusable_encoder
from rnn_cli.workflows.request_types import build_request

log = logging.getLogger(__name__)

KEYS_OF_THE_NEW_DATA = (*READING_KEYS, "data.source", "data.extra")


def update_request(
    earlier: SavedPredictor, sources: Sources, overrides: Mapping[str, Any] | None
) -> TrainRequest:
    """Build the request that retrains a run on its own rows and new ones."""
    config, old, new = read_update(earlier, sources, overrides)
    check_for_changes([(earlier, old, new)])
    splits = merge_new_rows(old, new, config.data, seen_hashes(earlier.run))
    config = load_config(config, task_factory(config).settings_for(config, splits))
    return build_request("update", config, splits, reusable_encoder(earlier, config))


def seen_hashes(run: Run) -> np.ndarray:
    return np.union1d(run.labelled_hashes(), run.unlabelled_hashes())


def check_for_changes(updates: Sequence[tuple[SavedPredictor, DatasetSplits, Dataset]]) -> None:
    """Refuse an update that has neither new rows nor corrected labels in the run's own file."""
    if all(
        not len(new.all_rows) and old.dataset_info.fingerprint == earlier.run.data.fingerprint
        for earlier, old, new in updates
    ):
        raise RnnError("--from needs the new rows: add --data FILE.")


def read_update(
    earlier: SavedPredictor,
    sources: Sources,
    overrides: Mapping[str, Any] | None,
    may_lack_labels: bool = False,
) -> tuple[Config, DatasetSplits, Dataset]:
    """Return the new run's config, the earlier run's splits, and the new rows."""
    run = earlier.run
    if task_factory(run.config).target.kind == "none":
        raise RnnError("--from adds labelled rows, so it does not apply to this language model.")
    overrides = {**(overrides or {}), **sources.as_settings()}
    in_memory = sources.in_memory()
    if {"data.test", "data.validation"} & {*overrides} or {"test", "validation"} & {*in_memory}:
        raise RnnError(
            "--from keeps the run's test and validation rows, so you cannot give others."
        )
    if "data.classes" in overrides:
        raise RnnError("--from keeps the run's classes. To add one, label some rows with it.")
    if "data.columns" in overrides:
        raise RnnError("--from keeps the run's columns. To read others, train a new run.")
    reading = {key: overrides.pop(key) for key in KEYS_OF_THE_NEW_DATA if key in overrides}
    config = load_config(run.config, overrides)
    splitting = _splitting_settings(run, reading)
    old = run.load_splits(load_config(run.config, splitting).data)
    new = Dataset("corrections", old.labelled.take([]), old.dataset_info.schema)
    if "data.source" in reading or in_memory:
        carried = {"data.label_separator": config.data.label_separator}
        settings = load_config(None, carried | reading | splitting).data
        with suppress(*[NoLabelsError] if may_lack_labels else []):
            new = read_in_run_schema(run, settings, in_memory)
    return load_config(config, splitting), old, new


def read_in_run_schema(run: Run, settings: DataConfig, in_memory: dict[str, Any]) -> Dataset:
    """Read more labelled rows, in a run's stored columns."""

    def read(settings: DataConfig, max_rows: int | None) -> Dataset:
        return read_sources(replace(run.reading(settings), max_rows=max_rows), in_memory)

    return read_with_checked_suggestions(read, settings)


def _splitting_settings(run: Run, reading: dict[str, Any]) -> dict[str, Any]:
    """Return the run's settings for groups and time, unless `reading` sets them anew."""
    schema = run.data.schema
    run_settings = run.config.data
    settings: dict[str, Any] = {"data.group": run_settings.group, "data.time": None}
    for role in [role for role in ("group", "time") if schema.names(role)]:
        names = schema.names(role)
        settings[f"data.{role}"] = names if names[1:] else names[0]
    if (
        reading.get("data.time") and not run_settings.group
    ):  # the group was only found, and not asked for
        settings["data.group"] = None
    settings["data.day_first"] = run_settings.day_first
    return settings | {key: reading[key] for key in settings if key in reading}


def add_comparison(earlier: SavedPredictor, result: dict[str, Any]) -> dict[str, Any]:
    """Add a paired test against the earlier run, on the old test rows.

    New rows would be unfair: `--pick` chose them as hard, or the old model filled in their labels.
    Under `data.time`, the old test rows are trained on now, so the newest rows serve.
    """
    later = SavedPredictor(open_run(Path(result["run"])))
    test = later.run.load_splits().test
    if test and later.run.config.data.time:
        test = test.where(~earlier.run.was_trained_on(test.inputs))
    elif test:
        test = test.take(range(later.run.data.inherited_test))
    paired = paired_tests([predict_rows(model, test) for model in (earlier, later)]) if test else []
    return result | {"from": str(earlier.run.path), "paired": paired}


def merge_new_rows(
    old: DatasetSplits,
    new: Dataset,
    settings: DataConfig,
    seen: np.ndarray,
    shared: Mapping[int, int] | None = None,
) -> DatasetSplits:
    """Add new rows and corrected labels to a run's splits, keeping each old row in its split.

    Texts whose hashes are in `seen` have been trained on, so none is drawn for the test. `shared`
    has the splits that other targets have given to texts, by their hashes.
    """
    label_set = old.with_descriptions.target.label_set()
    before = old.labelled + old.test if old.test else old.labelled
    given = before.take([])
    if len(new.labelled):
        given = replace(new.labelled, target=new.labelled.target.align_labels(new.name, label_set))
    after = _apply_corrections(before, given)
    changed = sum(before.get_label(row) != after.get_label(row) for row in range(len(before)))
    added = _apply_corrections(given.where(~np.isin(given.hashes, before.hashes)), given)
    if given.target.has_alternatives:  # a source's new targets may outnumber its old rows
        present = set(_labelled_texts(after + added))
        added += given.where(
            np.array([pair not in present for pair in _labelled_texts(given)], bool)
        )
    if new.test:
        unseen = new.test.where(
            ~np.isin(new.test.hashes, np.union1d(seen, (before + added).hashes))
        )
        added += unseen.with_info("split", ["test"] * len(unseen))
    log.info("%s new, and %s relabelled.", pluralize(len(added), "row"), f"{changed:,}")
    if classes := [
        name for name in added.target.label_set().classes if name not in label_set.classes
    ]:
        log.info("New classes: %s.", format_list(classes))

    rows = with_split_groups(after + added)
    schema = old.dataset_info.schema if len(old.labelled) else new.schema
    for role in ("group", "time"):  # as the new rows have them
        if (columns := new.schema.with_role(role)) or role == "time":
            others = (
                c for c in schema.columns if c.role != role and c.name not in new.schema.names(role)
            )
            schema = replace(schema, columns=(*others, *columns))
    check_column_settings(rows, schema, settings)
    old_split_ids = old.split_ids[np.argsort(old.split_ids == TEST, kind="stable")].astype(int)
    given_ids = np.array([(shared or {}).get(key, UNKNOWN) for key in rows.text_hashes.tolist()])
    if settings.time:
        split_ids = _split_by_time(rows, old_split_ids, old.dataset_info, settings)
        split_ids = np.where(given_ids == UNKNOWN, split_ids, given_ids)
        split = describe_split(rows, split_ids, {TEST: False, VALIDATION: False}, schema, settings)
    else:
        given_ids[: len(old_split_ids)] = old_split_ids
        split_ids = _split_new_rows(rows, given_ids, old.dataset_info, settings, seen)
        split = "the old rows keep their splits, and the new ones are split as those were"
    info = replace(
        old.dataset_info,
        name=f"{old.dataset_info.name} + {new.name}",
        schema=schema,
        unlabelled=0,
        unlabelled_fingerprint=None,
        left_out=new.left_out,
        split=split,
        inherited_test=len(old.test or ()),
    )
    splits = DatasetSplits(rows, split_ids, info)
    check_labels(new.name, splits.labelled, old.descriptions)
    return with_test_file(splits.where(split_ids != TEST), splits.test).as_stored()


def _split_new_rows(
    rows: Examples,
    given_ids: np.ndarray,
    old: DatasetInfo,
    settings: DataConfig,
    seen: np.ndarray,
) -> np.ndarray:
    """Return every row's split: the given one, its file's or its split group's, or a drawn one."""
    split_of_group = np.full(len(rows), UNKNOWN)
    for split_id in (TEST, VALIDATION, TRAIN):  # the last wins: one training row spoils the group
        split_of_group[rows.split_groups[given_ids == split_id]] = split_id
    split_ids = split_of_group[rows.split_groups]
    for split_id, name in enumerate(SPLIT_NAMES):
        split_ids[rows.marked_as(name)] = split_id
    split_ids = np.where(given_ids == UNKNOWN, split_ids, given_ids)
    was_seen = np.isin(rows.split_groups, rows.split_groups[np.isin(rows.hashes, seen)])
    if old.test and not old.has_test_file:  # a split that came as a file takes no drawn rows
        draw_split(split_ids, TEST, (split_ids == UNKNOWN) & ~was_seen, rows, settings)
    if not settings.validation:
        draw_split(split_ids, VALIDATION, split_ids == UNKNOWN, rows, settings)
    return np.where(split_ids == UNKNOWN, TRAIN, split_ids)


def _split_by_time(
    rows: Examples, old_split_ids: np.ndarray, old: DatasetInfo, settings: DataConfig
) -> np.ndarray:
    """Split by time again, so that no training row is newer than a test row. Test files stay."""
    split_ids = np.full(len(rows), UNKNOWN)
    is_drawn = {TEST: old.test and not old.has_test_file, VALIDATION: not old.has_own_validation}
    for split_id in filterfalse(is_drawn.get, is_drawn):
        split_ids[np.flatnonzero(old_split_ids == split_id)] = split_id
    for split_id in filter(is_drawn.get, is_drawn):
        draw_split(split_ids, split_id, split_ids == UNKNOWN, rows, settings)
    return np.where(split_ids == UNKNOWN, TRAIN, split_ids)


def _apply_corrections(rows: Examples, newer: Examples) -> Examples:
    """Give each text the last label that it has among the `newer` rows."""
    newest = {key: len(rows) + row for row, key in enumerate(newer.hashes.tolist())}
    chosen = [newest.get(key, row) for row, key in enumerate(rows.hashes.tolist())]
    if rows.target.repeats_may_differ:  # so a label that is given again stays, beside any others
        given_again = set(_labelled_texts(newer))
        pairs = enumerate(_labelled_texts(rows))
        chosen = [row if pair in given_again else chosen[row] for row, pair in pairs]
    relabelled = (rows + newer).take(chosen)
    inputs = relabelled.inputs if rows.target.has_offsets else rows.inputs
    return Examples(inputs, relabelled.target, rows.info)


def _labelled_texts(rows: Examples) -> list[tuple[int, Any]]:
    return [(key, rows.get_label(row)) for row, key in enumerate(rows.hashes.tolist())]
