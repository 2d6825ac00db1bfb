"""Splits a `Dataset`: for a new run, or as an earlier run had it."""

import logging
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.dataset_splits import DatasetInfo, DatasetSplits
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.groups import in_large_group, mostly_in_large_groups
from rnn_cli.data.leaks import drop_leaking_columns
from rnn_cli.data.provenance import SPLIT_NAMES, TEST, TRAIN, VALIDATION, RowProvenance
from rnn_cli.data.sampling import hold_out, newest
from rnn_cli.data.schema import KnownLabels, Schema
from rnn_cli.data.split_groups import shared_text_fraction, shared_text_note, with_split_groups
from rnn_cli.errors import DataSettingsError, RnnError, Suggestion, format_list, pluralize, shorten

log = logging.getLogger(__name__)

UNKNOWN = -1


def split_dataset(
    dataset: Dataset, settings: DataConfig, shared_split_ids: Sequence[int] = ()
) -> DatasetSplits:
    """Hold out test rows and validation rows, unless the data brings its own.

    `shared_split_ids` has each training row's split, if several targets share one.
    """
    schema = dataset.schema
    rows = _normalized_rows(dataset, settings)
    split_ids = np.where(np.arange(len(rows)) < len(dataset.train), UNKNOWN, VALIDATION)
    # Where the data brings all its splits, groups make only the folds. Those should be no
    # stricter than its own split, or the model learns to distrust evidence that will hold.
    is_loose = shared_text_fraction(rows, split_ids == VALIDATION) > 0.5
    rows = with_split_groups(rows, may_share_a_text=is_loose and dataset.test is not None)
    check_column_settings(rows, schema, settings)
    for split_id in (VALIDATION, TEST):
        split_ids[rows.marked_as(SPLIT_NAMES[split_id])] = split_id
    if len(rows) and UNKNOWN not in split_ids:
        raise RnnError(
            f"{dataset.name}: {format_list(schema.names('part'))} marks no row as 'train'."
        )

    given = {
        TEST: dataset.test is not None or TEST in split_ids,
        VALIDATION: VALIDATION in split_ids,
    }
    for split_id in (split_id for split_id, is_given in given.items() if not is_given):
        is_unassigned = split_ids == UNKNOWN
        if shared_split_ids:
            split_ids[np.flatnonzero(np.equal(shared_split_ids, split_id))] = split_id
        else:
            draw_split(split_ids, split_id, is_unassigned, rows, settings)
        is_wanted = getattr(settings, f"{SPLIT_NAMES[split_id]}_split") and not dataset.descriptions
        if is_wanted and split_id not in split_ids:
            raise _too_few_rows_error(rows.where(is_unassigned), SPLIT_NAMES[split_id], schema)
    split_ids[split_ids == UNKNOWN] = TRAIN
    if dataset.test and TEST in split_ids:
        count = pluralize(int((split_ids == TEST).sum()), "row")
        log.warning("There is another test set, so %s marked as test go unused.", count)
        rows = rows.where(split_ids != TEST)
        split_ids = split_ids[split_ids != TEST]

    dataset_info = DatasetInfo(
        name=dataset.name,
        schema=schema,
        dialect=dataset.dialect,
        fingerprint=dataset.fingerprint(),
        split=describe_split(rows, split_ids, given, schema, settings),
        note=dataset.note,
        left_out=dataset.left_out,
        has_own_validation=given[VALIDATION],
        has_test_file=dataset.test is not None,
        descriptions=dataset.descriptions.to_records() if dataset.descriptions else [],
    )
    splits = with_test_file(
        DatasetSplits(rows, split_ids, dataset_info), dataset.test
    ).with_counts()
    return drop_leaking_columns(splits, dataset) if settings.wants_all_columns else splits


def draw_split(
    split_ids: np.ndarray,
    split_id: int,
    is_unassigned: np.ndarray,
    rows: Examples,
    settings: DataConfig,
) -> None:
    """Assign a split its fraction of the unassigned rows, in place."""
    fraction = getattr(settings, f"{SPLIT_NAMES[split_id]}_split")
    candidates = rows.where(is_unassigned)
    is_drawn = candidates.target.hold_out(candidates.texts, SPLIT_NAMES[split_id], fraction)
    if is_drawn is None and settings.time:
        is_drawn = newest(candidates, fraction, by_group=bool(settings.group_columns))
    elif is_drawn is None:
        is_drawn = hold_out(
            candidates, fraction, settings.seed + (1 if split_id == VALIDATION else 0)
        )
    split_ids[np.flatnonzero(is_unassigned)[is_drawn]] = split_id


def check_column_settings(rows: Examples, schema: Schema, settings: DataConfig) -> None:
    """Refuse column settings that the data cannot meet, and log how ids and dates are used."""
    if settings.group_columns and not schema.names("group"):
        raise RnnError(
            f"data.group is {format_list(settings.group_columns)}; the data has no such column."
        )
    if settings.time and not schema.names("time"):
        raise RnnError(f"data.time is '{settings.time}', but the data has no such column.")
    if settings.pair_column and not schema.names("pair"):
        raise RnnError("data.pair is for a table of texts with classes or ratings.")
    if settings.columns and not schema.names("input"):
        raise RnnError(
            "data.columns: the data has no column to add. It is for a table of texts with classes "
            "or ratings."
        )
    if schema.names("group") and not settings.group:
        log.info(
            "Rows with the same %s stay in one split, so the score is for unseen ids. If new rows "
            "will have these same ids, set data.group=none.",
            " or ".join(map(repr, schema.names("group"))),
        )
    if schema.names("time") and (undated := sum(info.time is None for info in rows.info)):
        log.warning("Without a date, and so taken as the oldest: %s.", pluralize(undated, "row"))


def describe_split(
    rows: Examples,
    split_ids: np.ndarray,
    given: dict[int, bool],
    schema: Schema,
    settings: DataConfig,
) -> str:
    """Describe in words how the rows were split.

    `given` says, of the test and the validation rows, whether the data has its own.
    """
    clauses = []
    if provided := [SPLIT_NAMES[split_id] for split_id, is_given in given.items() if is_given]:
        marker = format_list(schema.names("part"))
        how = f"as the column {marker} marks them" if marker else "as given"
        clauses.append(f"{' and '.join(provided)} rows {how}")
    names = [SPLIT_NAMES[split_id] for split_id, is_given in given.items() if not is_given]
    fractions = {name: getattr(settings, f"{name}_split") for name in names}
    drawn = ", then ".join(
        f"{fraction:.0%} for {name}" for name, fraction in fractions.items() if fraction
    )
    groups = " and ".join(map(repr, schema.names("group")))
    if drawn and (how_held_out := rows.target.describe_hold_out()):
        clauses.append(f"{drawn}, {how_held_out}")
    elif drawn and schema.names("time"):
        whole = (
            f", where each {groups} goes whole, by its first date" if settings.group_columns else ""
        )
        clauses.append(f"by {format_list(schema.names('time'))}, the newest {drawn}{whole}")
    elif drawn:
        note = shared_text_note(rows, split_ids == (TEST if TEST in split_ids else VALIDATION))
        clauses.append(f"{drawn}, at random{_describe_groups(rows, groups)}{note}")
    return "; ".join(clauses) or "every row is trained on"


def _describe_groups(rows: Examples, groups: str) -> str:
    """Describe in words which rows were kept in one split."""
    split_groups = rows.split_groups
    related = np.count_nonzero(np.bincount(split_groups)[split_groups] > 1)
    if not related:
        return ""
    what = "near-duplicates" if rows.inputs.pairs is None else "rows that share a text"
    clause = (
        f", keeping {f'the rows of each {groups}' if groups else f'{related:,} {what}'} together"
    )
    is_huge = in_large_group(split_groups)
    if is_huge.any() and not mostly_in_large_groups(split_groups):
        example = shorten(rows.texts[is_huge.argmax()], 40)
        clause += f". {is_huge.sum():,} such rows, as {example!r}, are too many to hold out"
    return clause


def _too_few_rows_error(rows: Examples, purpose: str, schema: Schema) -> DataSettingsError:
    """Return the error for data that is too small to hold out a split."""
    what = f"different texts ({len(set(rows.split_groups.tolist()))})"
    choices = [Suggestion(f"To train without a {purpose} set", {f"{purpose}_split": 0})]
    if schema.names("group"):
        what = f"groups of each class in {format_list(schema.names('group'))}"
        choices.insert(0, Suggestion("To let a group's rows be split up", {"group": "none"}))
    elif schema.names("time"):
        what = f"different times in {format_list(schema.names('time'))}"
    return DataSettingsError(f"Too few {what} to hold any out for the {purpose} set.", choices)


def split_as_recorded(
    dataset: Dataset, settings: DataConfig, dataset_info: DatasetInfo, provenance: RowProvenance
) -> DatasetSplits:
    """Rebuild an earlier run's splits from data that has not changed."""
    rows = _normalized_rows(dataset, settings)
    if dataset.test:
        rows = rows.where(~rows.marked_as("test"))
    splits = with_test_file(
        DatasetSplits(rows, provenance.parts[: len(rows)], dataset_info), dataset.test
    )
    return splits.with_split_groups(provenance.families)


def split_by_hashes(
    dataset: Dataset,
    settings: DataConfig,
    dataset_info: DatasetInfo,
    provenance: RowProvenance,
    hashes: np.ndarray,
) -> DatasetSplits:
    """Rebuild an earlier run's splits after rows were corrected, sorted, added or deleted.

    `hashes` are those of `all_rows`. Each text goes to the split that it had, with today's label.
    One that had none is skipped.
    """
    waiting: dict[tuple[int, bool], deque[int]] = defaultdict(deque)  # a text may be repeated
    for key, split_id in zip(provenance.rows.tolist(), provenance.parts.tolist(), strict=True):
        waiting[key, split_id == TEST and dataset.test is not None].append(split_id)
    rows = _normalized_rows(dataset, settings)
    queues = (waiting[key, index >= len(rows)] for index, key in enumerate(hashes.tolist()))
    split_ids = np.array([queue.popleft() if queue else UNKNOWN for queue in queues])
    splits = DatasetSplits(rows, split_ids[: len(rows)], dataset_info).where(
        split_ids[: len(rows)] != UNKNOWN
    )
    test = dataset.test and dataset.test.where(split_ids[len(rows) :] != UNKNOWN)
    return with_test_file(splits, test).as_stored() if len(splits.rows) else splits


def _normalized_rows(dataset: Dataset, settings: DataConfig) -> Examples:
    label_set = dataset.descriptions.target.label_set() if dataset.descriptions else KnownLabels()
    rows = replace(
        dataset.labelled, target=dataset.labelled.target.normalize_labels(settings, label_set)
    )
    check_labels(dataset.name, rows, dataset.descriptions)
    return rows


def with_test_file(splits: DatasetSplits, rows: Examples | None) -> DatasetSplits:
    """Append a test file's rows, and warn of test labels that training lacks."""
    label_set = splits.with_descriptions.target.label_set()
    if not rows:
        if splits.test:
            splits.test.align_as_test(label_set)
        return splits
    split_ids = np.append(splits.split_ids, np.full(len(rows), TEST))
    return replace(splits, rows=splits.rows + rows.align_as_test(label_set), split_ids=split_ids)


def check_labels(source: str, rows: Examples, descriptions: Examples | None = None) -> None:
    """Refuse labels that cannot be trained on, and warn of any that `--classes` does not name."""
    if not descriptions:  # which were checked, and make any number of rows enough
        rows.target.check(source)
    elif others := [name for name in rows.target.names if name not in descriptions.target.names]:
        log.warning(
            "%s has labels that are not among the classes: %s. They are trained on too.",
            source,
            format_list(others),
        )
