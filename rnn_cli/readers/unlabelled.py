"""Texts to predict or tokenize, streamed: a text a line, or a table's rows.

Blank ones are kept, so that answers line up with their rows, except at the end of a table.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.inputs import Inputs
from rnn_cli.errors import RnnError, counted, listing
from rnn_cli.readers.columns import joined_text, text_columns
from rnn_cli.readers.table import SAMPLE_ROWS, Row, Table, is_blank
from rnn_cli.system.decoding import STANDARD_INPUT

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TextRows:
    columns: list[str]
    text_columns: list[str]
    rows: Iterator[Row]

    def text_of(self, row: Row) -> str:
        return joined_text(row, self.text_columns)

    def inputs_of(self, rows: Iterable[Row]) -> Inputs:
        return Inputs.of_texts(map(self.text_of, rows))

    def texts(self) -> Iterator[str]:
        return map(self.text_of, self.rows)


def plain_inputs(texts: Iterable[str]) -> TextRows:
    return TextRows(["text"], ["text"], (Row(n, {"text": text}) for n, text in enumerate(texts, 1)))


def read_inputs(
    path: Path, settings: DataConfig, trained_columns: Sequence[Any] = (), whole: bool = False
) -> TextRows:
    from rnn_cli.readers.formats import open_table, warn_of_idle_settings

    warn_of_idle_settings(path, settings, "label", "label_separator", "multi_label")
    table = open_table(path, settings, trained_columns, labelled=False, whole=whole)
    if table.parts:
        raise RnnError(f"{path} holds several parts ({listing(table.parts)}). Save one apart.")
    ahead = 1 if path == STANDARD_INPUT or table.is_made_up else SAMPLE_ROWS
    if not table.is_made_up:
        table = replace(table, rows=_without_blank_end(table.rows))
    return table_inputs(table, settings, trained_columns, ahead)


def _without_blank_end(rows: Iterator[Row]) -> Iterator[Row]:
    blanks: list[Row] = []
    for row in rows:
        blanks.append(row)
        # A lone "" is how an empty text is written in a file of one column.
        if not is_blank(row.cells.values()) or list(row.cells.values()) == [""]:
            yield from blanks
            blanks.clear()


def table_inputs(
    table: Table, settings: DataConfig, trained_columns: Sequence[Any], ahead: int = SAMPLE_ROWS
) -> TextRows:
    sample = list(islice(table.rows, ahead))
    columns = text_columns(table, sample, settings.text, next(iter(trained_columns), None))
    if not table.is_made_up:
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

    return TextRows(table.columns, columns, rows())
