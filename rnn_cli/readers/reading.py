"""Labelled data from wherever it is: IMDB, a user's files, or a caller's memory."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.corpus import Corpus
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.splitting import split_dataset
from rnn_cli.data.targets import Classes, ColumnSchema
from rnn_cli.readers.memory import dataset_in
from rnn_cli.system.decoding import user_path

# From the settings, one source, what is known of its layout, and any name that it must have.
Reader = Callable[[DataConfig, Any, ColumnSchema, str | None], Dataset]


def load_corpus(
    settings: DataConfig,
    in_memory: dict[str, Any] | None = None,
    has_source: bool = True,
    read: Reader | None = None,
) -> Corpus:
    if not settings.classes:
        return split_dataset(read_parts(settings, in_memory, read=read), settings)
    from rnn_cli.readers.classes import read_classes

    descriptions = read_classes(settings)
    schema = ColumnSchema(task="classification")
    sources = (in_memory or {}) | ({} if has_source else {"source": None})
    dataset = read_parts(settings, sources, schema=schema)
    return split_dataset(replace(dataset, descriptions=descriptions), settings).as_kept()


def read_parts(
    settings: DataConfig,
    in_memory: dict[str, Any] | None = None,
    name: str | None = None,
    schema: ColumnSchema = ColumnSchema(),
    read: Reader | None = None,
) -> Dataset:
    """The training source, with the other sources that are named beside it.

    `in_memory` stands in for those of `source`, `validation` and `test` that it has.
    """
    read = read or read_dataset
    sources = settings.model_dump() | (in_memory or {})
    if sources["source"] is None:
        dataset = Dataset("class names", Examples.of([], Classes([])))
    else:
        first_name = name and name.partition(" + ")[0]
        dataset = read(settings, sources["source"], schema, first_name)
    for source in sources["extra"]:
        settings = settings.model_copy(
            update={"group": dataset.other_columns.group or settings.group}
        )
        multi_label = dataset.schema.multi_label or None
        later = schema._replace(**dataset.layout, multi_label=multi_label, task=dataset.train.task)
        more = read(settings, source, later, None)
        dataset = replace(dataset + more, name=f"{dataset.name} + {more.name}")
    settings = settings.model_copy(update={"group": None, "time": None})  # these are not split
    if sources["validation"] is not None:
        named = read(settings, sources["validation"], dataset.schema, None)
        marked = named.train.where(named.train.marked_as("validation"))
        rows = named.validation or marked or named.train
        dataset = replace(dataset, validation=rows.with_info("part", [None] * len(rows)))
    if sources["test"] is not None:
        named = read(settings, sources["test"], dataset.schema, None)
        dataset = replace(dataset, test=named.rows_to_score, note=named.note)
    return dataset


def read_dataset(
    settings: DataConfig, source: Any, schema: ColumnSchema, name: str | None = None
) -> Dataset:
    """`name` insists on one form of IMDB."""
    if not isinstance(source, str | os.PathLike):
        return dataset_in(source, settings, schema)
    # Imported here, so that a command that only predicts does not load the readers.
    if source == "imdb":
        from rnn_cli.readers.imdb import load_imdb

        return load_imdb(name)
    from rnn_cli.readers.sources import read_source

    return read_source(user_path(source), settings, schema)


def read_unlabelled(settings: DataConfig, columns: Sequence[Any]) -> list[str]:
    """The texts of `data.unlabelled`. `columns` are the labelled data's."""
    from rnn_cli.readers.unlabelled import read_inputs

    reading = DataConfig(encoding=settings.encoding)
    texts: list[str] = []
    for name in settings.unlabelled:
        rows = read_inputs(user_path(name), reading, ColumnSchema(columns), whole=True)
        texts += filter(None, map(str.strip, rows.texts()))
    return texts
