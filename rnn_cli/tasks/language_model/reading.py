"""A text without labels, as passages that follow one another."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.schema import Column, Dialect, Schema
from rnn_cli.errors import RnnError
from rnn_cli.readers import folders
from rnn_cli.readers.context import SPLIT_NAMES, ReadContext
from rnn_cli.readers.formats import SUFFIXES, check_readable
from rnn_cli.readers.memory import as_table, to_inputs
from rnn_cli.readers.other_columns import split_columns
from rnn_cli.readers.sources import join_splits
from rnn_cli.readers.table import IN_MEMORY, Table, cell_text
from rnn_cli.readers.unlabelled import read_inputs
from rnn_cli.system.decoding import read_text, user_path
from rnn_cli.system.unpacking import check_size, inner_name
from rnn_cli.tasks.language_model.repeats import remove_repeats
from rnn_cli.tasks.language_model.target import LMTarget

log = logging.getLogger(__name__)

MAX_TEXT_BYTES = 1_000_000_000
MAX_PASSAGE_LENGTH = 8_000  # characters. Each is scored from its start, with nothing before it
MIN_PASSAGES = 50  # so that a short text can be split, and a score has an interval
NO_COLUMNS = Schema(LMTarget.task)

TextsBySplit = dict[str, list[str]]


def read_lm_dataset(source: Any, reading: ReadContext) -> Dataset:
    """Read a file, a folder or rows in memory as passages of running text."""
    if isinstance(source, str) and source == "imdb":
        raise RnnError(
            "A language model needs a text to learn. Name a file or a folder with --data."
        )
    if not isinstance(source, str | os.PathLike):
        texts = to_inputs(source, reading.schema or NO_COLUMNS, Dialect()).texts
        by_split: TextsBySplit = defaultdict(list)
        marker = _assign_to_splits(by_split, texts, as_table(source), reading)
        return _dataset(IN_MEMORY, by_split, NO_COLUMNS.plus(marker))
    path = user_path(source)
    if not (parts := folders.find_splits(path) if path.is_dir() else None):
        return _read_files([path], reading)
    return replace(join_splits(path, parts, _read_files, reading), name=path.absolute().name)


def deduplicate_training_text(dataset: Dataset) -> Dataset:
    """Remove training text that repeats earlier or held-out text, which would flatter the score."""
    held_out = [text for rows in (dataset.validation, dataset.test) if rows for text in rows.texts]
    shorter = remove_repeats(dataset.train.texts, held_out)
    if shorter == dataset.train.texts:
        return dataset
    train = _rows(shorter)
    fraction = 1 - sum(map(len, train.texts)) / sum(map(len, dataset.train.texts))
    log.warning(
        "%s: left out %.1f%% of the training text, which repeats earlier or held-out text.",
        *(dataset.name, 100 * fraction),
    )
    return replace(dataset, train=train)


def _read_files(paths: Sequence[Path], reading: ReadContext) -> Dataset:
    """Read plain text files, and the text columns of tables, as one dataset."""
    settings = reading.settings
    files = [
        file
        for path in paths
        for file in (
            filter(folders.is_data, folders.files_below(path)) if path.is_dir() else [path]
        )
    ]
    by_split: TextsBySplit = defaultdict(list)
    schema = NO_COLUMNS
    dialect = Dialect(format="text")
    for file in files:
        check_readable(file)
        check_size(file, MAX_TEXT_BYTES)
        is_table = inner_name(file).suffix.lower() in SUFFIXES or settings.text or settings.format
        if not is_table or settings.format == "lines":
            by_split["train"].append(_plain_text(file, settings.encoding))
            continue
        new_rows = read_inputs(file, settings, reading.schema or NO_COLUMNS, whole=True)
        new_rows = new_rows._replace(rows=list(new_rows.rows))
        table = Table(str(file), new_rows.columns, new_rows.rows)
        schema = new_rows.schema.plus(
            _assign_to_splits(by_split, new_rows.inputs().texts, table, reading)
        )
        dialect = new_rows.dialect
    return replace(_dataset(paths[0].absolute().name, by_split, schema), dialect=dialect)


def _assign_to_splits(
    by_split: TextsBySplit, texts: list[str], table: Table | None, reading: ReadContext
) -> list[Column]:
    """Add each text to the split that its row names, and return the column that names it."""
    marker = []
    marks = [""] * len(texts)
    if table:
        table = replace(table, rows=list(table.rows))
        marker = [column for column in split_columns(table, reading) if column.role == "part"]
    if reading.schema:  # `rnn preview --out` writes the last
        marker = [c for c in marker if c.name in (*reading.schema.names("part"), "part")]
    if table and marker:
        marks = [cell_text(cell).strip().casefold() for cell in table.cells(marker[0].name)]
    for text, mark in zip(texts, marks, strict=True):
        by_split[SPLIT_NAMES.get(mark, "train")].append(text)
    return marker


def _plain_text(file: Path, encoding: str | None) -> str:
    text = read_text(file, encoding, keep_line_ends=True)
    if "\0" in text:
        raise RnnError(f"{file} is not a text file. Move it away, or set data.encoding.")
    return text


def _dataset(name: str, by_split: TextsBySplit, schema: Schema) -> Dataset:
    parts: dict[str, Any] = {part: _to_passages(texts) or None for part, texts in by_split.items()}
    if not parts.get("train"):
        raise RnnError(f"{name} has no text{' for training' if any(parts.values()) else ''}.")
    return Dataset(name, schema=schema, **parts)


def _to_passages(texts: Sequence[str]) -> Examples:
    """Join texts with line ends, and cut the result into passages."""
    texts = [text for text in texts if text.strip()]
    if texts[1:]:
        texts = [text if text.endswith("\n") else f"{text}\n" for text in texts]
    return _rows(texts)


def _rows(texts: Sequence[str]) -> Examples:
    passages = list(_cut_passages("".join(texts)))
    return Examples.from_inputs(passages, LMTarget([None] * len(passages)))


def _cut_passages(text: str) -> Iterator[str]:
    """Yield passages that end where a line does, or in a very long line where a word does."""
    size = min(len(text) // MIN_PASSAGES + 1, MAX_PASSAGE_LENGTH)
    start = 0
    while start < len(text):
        ends: Iterable[int] = (
            text.find(mark, start + size, start + size + max(size, 1_000)) + 1 for mark in "\n 。"
        )
        stop = next(filter(None, ends), start + 2 * size)
        yield text[start:stop]
        start = stop
