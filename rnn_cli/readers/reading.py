"""Read all the labelled sources that the settings name, and split them."""

from dataclasses import replace
from typing import Any

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.schema import Schema
from rnn_cli.data.splitting import split_dataset
from rnn_cli.readers.advice import read_with_checked_suggestions
from rnn_cli.readers.context import ReadContext
from rnn_cli.readers.sources import read_parallel


def load_splits(reading: ReadContext, in_memory: dict[str, Any] | None = None) -> DatasetSplits:
    """Read the labelled data, and split it into training, validation and test rows.

    A source of None in `in_memory` means that there are only class names.
    """

    def load(settings: DataConfig, max_rows: int | None) -> Any:
        trial = replace(reading, settings=settings, max_rows=max_rows)
        if not settings.classes:
            dataset = read_sources(trial, in_memory)
            dataset = trial.tasks[dataset.schema.task].before_split(dataset, settings)
            # The first rows of a sorted file may all be of one class, and so cannot be split.
            is_cut = max_rows and len(dataset.train) + dataset.left_out >= max_rows / 2
            return None if is_cut else split_dataset(dataset, settings)
        from rnn_cli.readers.classes import read_classes

        trial = trial.with_settings(task=trial.task_for("class"))
        descriptions = read_classes(settings, trial.tasks[trial.task_for("class")].target)
        dataset = replace(read_sources(trial, in_memory), descriptions=descriptions)
        return split_dataset(dataset, settings).as_stored()

    return read_with_checked_suggestions(load, reading.settings)


def read_sources(reading: ReadContext, in_memory: dict[str, Any] | None = None) -> Dataset:
    """Read the training source, and any extra, validation and test sources, into one `Dataset`.

    `in_memory` stands in for those of `source`, `validation` and `test` that it has.
    """
    sources = reading.settings.model_dump() | (in_memory or {})
    extra = sources["extra"]
    if sources["source"] is None:
        task = reading.task_for("class")
        rows = Examples.from_inputs([], reading.tasks[task].target.from_labels([]))
        dataset = Dataset("class names", rows, Schema(task))
    elif len(extra) == 1 and (pairs := read_parallel(sources["source"], extra[0], reading)):
        dataset = pairs
        extra = ()
    else:
        dataset = read_dataset(sources["source"], reading)
    for source in extra:
        more = read_dataset(source, reading.adding_to(dataset))
        dataset = replace(dataset + more, name=f"{dataset.name} + {more.name}")
    if sources["validation"] is not None:
        named = read_dataset(sources["validation"], reading.for_scoring(dataset))
        marked = named.train.where(named.train.marked_as("validation"))
        rows = named.validation or marked or named.train
        dataset = replace(dataset, validation=rows.with_info("split", [None] * len(rows)))
    if sources["test"] is not None:
        named = read_dataset(sources["test"], reading.for_scoring(dataset))
        dataset = replace(dataset, test=named.rows_to_score, note=named.note)
    return dataset


def read_dataset(source: Any, reading: ReadContext) -> Dataset:
    return reading.tasks[reading.task_for("class")].read(source, reading)
