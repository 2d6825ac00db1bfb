"""Texts to predict or tokenize, streamed: a text a line, or a table's rows.

Blank ones are kept, so that answers line up with their rows, except at the end of a table.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.inputs import PAIR, TEXT, Inputs
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.errors import RnnError, counted, listing
from rnn_cli.readers.columns import joined_text, text_columns
from rnn_cli.readers.input_columns import known_side_columns, pair_columns
from rnn_cli.readers.table import IN_MEMORY, SAMPLE_ROWS, Row, Table, cell_text, is_blank
from rnn_cli.system.decoding import STANDARD_INPUT, read_text
from rnn_cli.system.unpacking import check_size

log = logging.getLogger(__name__)

DOCUMENT_SUFFIXES = ("", ".txt", ".text", ".md", ".rst", ".eml", ".html", ".htm", ".log")
MAX_DOCUMENT_BYTES = 20_000_000


@dataclass(frozen=True)
class TextRows:
    columns: list[str]
    text_columns: list[str]
    rows: Iterator[Row]
    other_inputs: Mapping[str, str] = field(default_factory=dict)  # each one's column

    def text_of(self, row: Row) -> str:
        return joined_text(row, self.text_columns)

    def named_inputs(self, row: Row) -> dict[str, str]:
        cells = {name: cell_text(row.cells.get(own)) for name, own in self.other_inputs.items()}
        return {TEXT: self.text_of(row)} | {name: cell.strip() for name, cell in cells.items()}

    def inputs_of(self, rows: Iterable[Row]) -> Inputs:
        if not self.other_inputs:
            return Inputs.of_texts(map(self.text_of, rows))
        return Inputs.of_rows(list(map(self.named_inputs, rows)))

    def texts(self) -> Iterator[str]:
        return map(self.text_of, self.rows)

    def without_rows(self) -> "TextRows":
        """It holds no open file, and so can be sent to another process."""
        return replace(self, rows=iter(()))


def plain_inputs(texts: Iterable[str]) -> TextRows:
    return TextRows([TEXT], [TEXT], (Row(n, {TEXT: text}) for n, text in enumerate(texts, 1)))


def read_inputs(
    path: Path, settings: DataConfig, schema: ColumnSchema = ColumnSchema(), whole: bool = False
) -> TextRows:
    from rnn_cli.readers.formats import open_table, warn_of_idle_settings

    warn_of_idle_settings(path, settings, "label", "label_separator", "multi_label")
    table = open_table(path, settings, _known_columns(schema), labelled=False, whole=whole)
    if table.parts:
        raise RnnError(f"{path} holds several parts ({listing(table.parts)}). Save one apart.")
    ahead = 1 if path == STANDARD_INPUT or table.is_made_up else SAMPLE_ROWS
    if not table.is_made_up:
        table = replace(table, rows=_without_blank_end(table.rows))
    return table_inputs(table, settings, schema, ahead)


def _without_blank_end(rows: Iterator[Row]) -> Iterator[Row]:
    blanks: list[Row] = []
    for row in rows:
        blanks.append(row)
        # A lone "" is how an empty text is written in a file of one column.
        if not is_blank(row.cells.values()) or list(row.cells.values()) == [""]:
            yield from blanks
            blanks.clear()


def table_inputs(
    table: Table, settings: DataConfig, schema: ColumnSchema, ahead: int = SAMPLE_ROWS
) -> TextRows:
    sample = list(islice(table.rows, ahead))
    others = other_input_columns(table, settings, schema)
    first, _ = pair_columns(table, settings, schema) if schema.pair else (None, None)
    table = replace(table, reserved=list(others.values()))
    columns = text_columns(table, sample, settings.text or first, next(iter(schema.columns), None))
    is_obvious = table.is_made_up or (table.name == IN_MEMORY and columns == [TEXT])
    if not is_obvious:
        log.info("%s: texts from %s.", table.name, listing(columns))

    def rows() -> Iterator[Row]:
        joined = 0
        first = 0
        for row in chain(sample, table.rows):
            if table.delimiter and "\n" in row.cells.get(columns[0], ""):
                joined = joined + 1
                first = first or row.number
            yield row
        if joined:  # with no labels, a line break in a text cannot be told from two stray quotes
            count = counted(joined, "quoted text")
            log.info("%s: %s with line breaks, the first at row %d.", table.name, count, first)

    return TextRows(table.columns, columns, rows(), others)


def other_input_columns(table: Table, settings: DataConfig, schema: ColumnSchema) -> dict[str, str]:
    _, pair = pair_columns(table, settings, schema) if schema.pair else (None, None)
    return ({PAIR: pair} if pair else {}) | known_side_columns(table, schema)


def _known_columns(schema: ColumnSchema) -> list[Any]:
    """Their names show which row is the header."""
    return [*schema.columns, schema.pair, *(column["name"] for column in schema.side_columns)]


@dataclass(frozen=True)
class FileRows(TextRows):
    """Of several files. Each row names its own."""

    by_file: Mapping[str, TextRows] = field(default_factory=dict)  # where each has its inputs

    def text_of(self, row: Row) -> str:
        return self.by_file[row.cells["file"]].text_of(row)

    def named_inputs(self, row: Row) -> dict[str, str]:
        return self.by_file[row.cells["file"]].named_inputs(row)

    def without_rows(self) -> TextRows:
        by_file = {file: each.without_rows() for file, each in self.by_file.items()}
        return replace(self, rows=iter(()), by_file=by_file)


def read_several(
    paths: Sequence[Path], settings: DataConfig, schema: ColumnSchema, whole: bool
) -> TextRows:
    """Each text file in a folder is one document, and with `whole` so is each file."""
    if not (paths[1:] or whole or paths[0].is_dir()):
        return read_inputs(paths[0], settings, schema)
    sources: dict[str, TextRows] = {}
    for path in paths:
        if path.is_dir() or whole:
            other_input_columns(Table(str(path), [TEXT], iter(())), settings, schema)
            files = _text_files_in(path) if path.is_dir() else [path]
            sources |= {str(file): plain_inputs(_document(file, settings)) for file in files}
        else:
            sources[str(path)] = read_inputs(path, settings, schema)

    def renamed(column: str) -> str:
        return "input_file" if column == "file" else column

    rows = (
        Row(row.number, {"file": file} | {renamed(name): cell for name, cell in row.cells.items()})
        for file, source in sources.items()
        for row in source.rows
    )
    columns = dict.fromkeys(renamed(name) for each in sources.values() for name in each.columns)
    by_file = {
        file: replace(
            each,
            text_columns=list(map(renamed, each.text_columns)),
            other_inputs={name: renamed(own) for name, own in each.other_inputs.items()},
        )
        for file, each in sources.items()
    }
    texts = dict.fromkeys(name for each in by_file.values() for name in each.text_columns)
    others = next(iter(by_file.values())).other_inputs
    return FileRows(["file", *columns], list(texts), rows, others, by_file)


def _document(path: Path, settings: DataConfig) -> Iterator[str]:
    """Its line ends stay, so that offsets index the file's own text."""
    from rnn_cli.readers.formats import check_readable

    if path != STANDARD_INPUT:
        check_readable(path, whole=False)
        check_size(path, MAX_DOCUMENT_BYTES)
    yield read_text(path, settings.encoding, as_written=True)


def _text_files_in(folder: Path) -> list[Path]:
    from rnn_cli.readers.folders import files_below

    files = files_below(folder)
    texts = [file for file in files if file.suffix.lower() in DOCUMENT_SUFFIXES]
    others = [file.name for file in files if file.suffix.lower() not in DOCUMENT_SUFFIXES]
    if not texts:
        raise RnnError(f"{folder} has no text file, such as a .txt or .md. Name any table itself.")
    if others:
        log.warning("%s: only text files are read, so not %s.", folder, listing(others, 5))
    return texts
