"""What each column beside the text is worth, and whether one gives the answer away."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import input_name
from rnn_cli.inference.predictor import Predictor
from rnn_cli.readers.side_columns import SideColumn, plain
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.capabilities import HasLinearPaths

LEAK = 0.9  # of the target's variance
FEWEST_ROWS = 30
ROWS_IN_A_BIN = 10
MOST_BINS = 200
MOST_SHUFFLED_ROWS = 2_000
MOST_SHUFFLED_CHARACTERS = 1_500_000  # over all columns


def leak_warnings(task: Task, rows: Examples, columns: Sequence[dict[str, Any]]) -> Iterator[str]:
    if not (columns and isinstance(task, HasLinearPaths) and len(rows) >= FEWEST_ROWS):
        return
    targets = task.plain_targets(rows)
    for column in (SideColumn(**each) for each in columns):
        groups = _like_cells(column, rows.inputs.columns[input_name(column.name)])
        if _explained_share(groups, targets) >= LEAK:
            yield (
                f"The column {column.name!r} alone predicts the target almost perfectly, which is "
                "likely a leak. If it is only known afterwards, leave it out of data.columns."
            )


def column_worth(predictor: Predictor, rows: Examples) -> list[dict[str, Any]]:
    """For each input, how far the score falls when it is shuffled among these test rows."""
    names = predictor.featurizer.input_names
    characters = len(names) * sum(map(len, rows.texts)) / len(rows)
    count = int(np.clip(MOST_SHUFFLED_CHARACTERS / (characters + 1), 300, MOST_SHUFFLED_ROWS))
    rng = np.random.default_rng(0)
    rows = rows.take(rng.permutation(len(rows))[:count].tolist())
    task = predictor.task

    def merit(shuffled: str | None) -> float:
        inputs = rows.inputs
        if shuffled:  # each row takes the cell of the next, which is any other
            cells = inputs.columns[shuffled]
            inputs = inputs.with_cells(shuffled, cells[1:] + cells[:1])
        return task.display.headline.merit(task.score(rows, predictor.answer(inputs, cache=True)))

    whole = merit(None)
    worth: list[dict[str, Any]] = [{"column": n, "worth": whole - merit(n)} for n in names]
    return sorted(worth, key=lambda each: -each["worth"])


def _like_cells(column: SideColumn, cells: list[str]) -> np.ndarray:
    """A number for each row: that of its category, or of its stretch of the scale."""
    if column.kind == "category":
        return np.unique(np.array(list(map(plain, cells)), object), return_inverse=True)[1]
    values = np.nan_to_num(column.numbers(cells), nan=-1e300)
    bins = min(len(cells) // ROWS_IN_A_BIN, MOST_BINS)
    return np.searchsorted(np.quantile(values, np.arange(1, bins) / bins, method="lower"), values)


def _explained_share(groups: np.ndarray, targets: np.ndarray) -> float:
    """R², where each row is guessed from the other rows of its group."""
    sums = np.zeros((groups.max() + 1, targets.shape[1]))
    np.add.at(sums, groups, targets)
    others = np.bincount(groups)[groups, None] - 1
    means = np.where(others, (sums[groups] - targets) / np.maximum(others, 1), targets.mean(axis=0))
    return float(1 - np.square(targets - means).mean() / max(targets.var(axis=0).mean(), 1e-12))
