"""Finds columns that leak the label, as one does that is filled in afterwards."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.groups import factorize
from rnn_cli.data.inputs import WORD, Cell
from rnn_cli.data.out_of_fold import LabelSums
from rnn_cli.data.sampling import folds

log = logging.getLogger(__name__)

MIN_ROWS = 30
MAX_ROWS = 20_000
MIN_PER_CLASS = 10
MAX_CLASSES = 100
ROWS_PER_BIN = 10
MAX_BINS = 200
FOLDS = 5
MIN_WITH_A_KEY = 4  # fewer rows prove nothing
SURE = 0.95  # of the rows with a cell like this one, in the other folds
# A column gives a class away if it names this fraction of its rows, and is this often right.
MIN_RECALL = 0.5
MIN_PRECISION = 0.99
NEARLY_ALL = 0.9  # of a class, or of the target's variance


def drop_leaking_columns(splits: DatasetSplits, dataset: Dataset) -> DatasetSplits:
    """Drop the columns that leak the label, with a warning. This is for `data.columns: all`."""
    schema = splits.dataset_info.schema
    leaks = find_leaks(splits)
    for problem in leaks.values():
        log.warning("%s, so it is left out. To keep it, list it in data.columns.", problem)
    if not leaks:
        return splits
    columns = (c._replace(role="unused") if c.input_key in leaks else c for c in schema.columns)
    info = replace(
        splits.dataset_info,
        schema=replace(schema, columns=tuple(columns)),
        fingerprint=dataset.fingerprint(without=leaks),
    )
    rows = replace(splits.rows, inputs=splits.rows.inputs.without(leaks))
    return replace(splits, rows=rows, dataset_info=info)


def find_leaks(splits: DatasetSplits) -> dict[str, str]:
    """Return a message for each column that leaks the label in the training rows."""
    names = {column.key: column.name for column in splits.dataset_info.schema.with_role("input")}
    if not names or len(splits.train) < MIN_ROWS:
        return {}
    rows = splits.train.take(range(0, len(splits.train), len(splits.train) // MAX_ROWS + 1))
    return {
        key: f"The column {names[key]!r} {how}, which is likely a leak" for key, how in _leaks(rows)
    }


def _leaks(rows: Examples) -> Iterator[tuple[str, str]]:
    strata = rows.target.strata()
    counts = Counter(name for names in strata for name in names).most_common(MAX_CLASSES)
    names = [name for name, count in counts if MIN_PER_CLASS <= count < len(rows)]
    truth = np.array(
        [[name in row_values for name in names] for row_values in strata], float
    )  # (rows, classes)
    fold_of = folds(rows, seed=0, count=FOLDS)
    for key, cells in rows.inputs.tabular_columns.items() if names else ():
        for signs, min_recall in _signs(cells):
            class_rates = _out_of_fold_class_rates(signs, truth, fold_of)
            explained = 1 - np.square(truth - class_rates).mean() / truth.var(axis=0).mean()
            given_away = np.flatnonzero(_gives_away(class_rates >= SURE, truth > 0, min_recall))
            if explained >= NEARLY_ALL or (len(given_away) and rows.target.kind != "class"):
                yield key, "alone predicts the target, or a part of its range, almost perfectly"
                break
            if len(given_away):
                yield key, f"alone tells which rows are {names[given_away[0]]!r}"
                break


def _gives_away(is_named: np.ndarray, truth: np.ndarray, min_recall: float) -> np.ndarray:
    """(classes,)"""
    hits = (is_named & truth).sum(axis=0)
    wrong = (is_named & ~truth).sum(axis=0)
    is_precise = wrong <= (1 - MIN_PRECISION) * hits * (~truth).mean(axis=0)
    is_beyond_chance = hits * -np.log(truth.mean(axis=0)) > 10
    return is_precise & is_beyond_chance & (hits >= min_recall * truth.sum(axis=0))


def _signs(cells: Sequence[Cell]) -> Iterator[tuple[list[list[object]], float]]:
    """Ways to read a column. In each, a row has keys that it shares with rows like it.

    Each comes with the fraction of a class that it must name. One end of a scale often means one
    class, as five stars mean "recommended". That is only strong, so a scale must name nearly all.
    """
    yield [[cell.is_blank or cell.value == 0] for cell in cells], MIN_RECALL
    if isinstance(cells[0].value, str):
        yield [[cell.value] for cell in cells], MIN_RECALL
        yield [list(set(re.findall(WORD, str(cell.value)[:1_000]))) for cell in cells], MIN_RECALL
        return
    values = np.nan_to_num([cell.number for cell in cells], nan=-1e300)
    bins = min(len(cells) // ROWS_PER_BIN, MAX_BINS)
    edges = np.quantile(values, np.arange(1, bins) / bins, method="lower")
    yield [[index] for index in np.searchsorted(edges, values).tolist()], NEARLY_ALL


def _out_of_fold_class_rates(
    signs: list[list[object]], truth: np.ndarray, fold_of: np.ndarray
) -> np.ndarray:
    """Return each class's highest out-of-fold rate among a row's keys, as (rows, classes)."""
    row_ids = np.repeat(np.arange(len(signs)), list(map(len, signs)))
    keys = factorize([key for row_values in signs for key in row_values])
    class_rates = np.tile(truth.mean(axis=0), (len(signs), 1))
    class_rates[row_ids] = 0
    for is_inside, sums, sizes in LabelSums(keys, row_ids, truth, fold_of).out_of_fold():
        by_key = sums / np.maximum(sizes, 1)[:, None]
        by_key[sizes < MIN_WITH_A_KEY] = truth.mean(axis=0)
        items = is_inside[row_ids]
        np.maximum.at(class_rates, row_ids[items], by_key[keys[items]])
    return class_rates
