"""A text without labels, as passages that follow one another."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.targets import ColumnSchema, RunningText
from rnn_cli.errors import RnnError
from rnn_cli.readers.memory import inputs_in
from rnn_cli.readers.parts import PARTS, join_parts
from rnn_cli.readers.table import IN_MEMORY
from rnn_cli.system.decoding import read_text, user_path
from rnn_cli.system.unpacking import inner_name

MAX_TEXT_BYTES = 1_000_000_000
LONGEST_PASSAGE = 8_000  # characters. Each is scored from its start, with nothing before it
FEWEST_PASSAGES = 50  # so that a short text can be split, and a score has an interval


def read_running_text(settings: DataConfig, source: Any, schema: ColumnSchema) -> Dataset:
    if isinstance(source, str) and source == "imdb":
        raise RnnError(
            "A language model needs a text to learn. Name a file or a folder with --data."
        )
    if not isinstance(source, str | os.PathLike):
        return _dataset(IN_MEMORY, inputs_in(source, schema).texts)

    from rnn_cli.readers.folders import parts_in

    path = user_path(source)
    parts = parts_in(path) if path.is_dir() else None
    if not parts:
        return _read([path], settings, schema)
    dataset = join_parts(path, parts, lambda part, schema: _read(part, settings, schema), schema)
    return replace(dataset, name=path.absolute().name)


def _read(paths: Sequence[Path], settings: DataConfig, schema: ColumnSchema) -> Dataset:
    from rnn_cli.readers.folders import files_below, is_data
    from rnn_cli.readers.formats import SUFFIXES, check_readable
    from rnn_cli.readers.unlabelled import read_inputs
    from rnn_cli.system.unpacking import check_size

    files = [
        file
        for path in paths
        for file in (filter(is_data, files_below(path)) if path.is_dir() else [path])
    ]
    texts: dict[str, list[str]] = {"train": [], "validation": [], "test": []}
    columns: Sequence[Any] = ()
    for file in files:
        check_readable(file)
        check_size(file, MAX_TEXT_BYTES)
        is_table = inner_name(file).suffix.lower() in SUFFIXES or settings.text or settings.format
        if not is_table or settings.format == "lines":
            texts["train"].append(_plain_text(file, settings.encoding))
            continue
        table = read_inputs(file, settings, schema, whole=True)
        columns = [table.text_columns, []]
        for row in table.rows:  # `rnn preview --out` writes each one's part
            part = PARTS.get(str(row.cells.get("part")).lower(), "train")
            texts[part].append(table.text_of(row))
    name = paths[0].absolute().name
    held_out: dict[str, Any] = {
        part: _dataset(name, own).train for part, own in texts.items() if own and part != "train"
    }
    return replace(_dataset(name, texts["train"]), columns=columns, **held_out)


def _plain_text(file: Path, encoding: str | None) -> str:
    text = read_text(file, encoding, as_written=True)
    if "\0" in text:
        raise RnnError(f"{file} is not a text file. Move it away, or set data.encoding.")
    return text


def _dataset(name: str, texts: Sequence[str]) -> Dataset:
    """Each text but the last gets a line end if it lacks one, so that two never run together."""
    texts = [text for text in texts if text.strip()]
    if not texts:
        raise RnnError(f"{name} has no text.")
    if texts[1:]:
        texts = [text if text.endswith("\n") else f"{text}\n" for text in texts]
    passages = list(_passages("".join(texts)))
    return Dataset(name, Examples.of(passages, RunningText(len(passages))))


def _passages(text: str) -> Iterator[str]:
    """They end where a line does, or in a very long line where a word does."""
    size = min(len(text) // FEWEST_PASSAGES + 1, LONGEST_PASSAGE)
    start = 0
    while start < len(text):
        ends: Iterable[int] = (
            text.find(mark, start + size, start + size + max(size, 1_000)) + 1 for mark in "\n 。"
        )
        stop = next(filter(None, ends), start + 2 * size)
        yield text[start:stop]
        start = stop
