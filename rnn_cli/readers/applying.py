"""Convert rows of cells into model inputs, for every entry point and for exports.

A row's result depends on that row, the dialect and the schema alone. Nothing is guessed.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rnn_cli.data.inputs import Cell, Inputs
from rnn_cli.data.schema import PAIR, TEXT, Column, Dialect, Schema
from rnn_cli.errors import RnnError, format_list
from rnn_cli.readers.dates import parse_date
from rnn_cli.readers.numbers import parse_amount
from rnn_cli.readers.table import cell_text, column_called, is_list_of_strings, parse_printed

BLANKS = ("", "n/a", "na", "nan", "null", "none", "-", "?")


def parse_inputs(rows: Sequence[Mapping[str, Any]], dialect: Dialect, schema: Schema) -> Inputs:
    """Parse rows into typed `Inputs`. The schema must use these rows' column names."""
    texts = schema.with_role("text")
    columns: dict[str, list[Any]] = {TEXT: [text_of(row, texts) for row in rows]}
    for column in schema.with_role("pair"):
        columns[column.key] = [text_of(row, [column]).strip() for row in rows]
    for column in schema.with_role("input"):
        columns[column.key] = _parse_cells([row.get(column.name) for row in rows], column, dialect)
    return Inputs(columns)


def _parse_cells(cells: list[Any], column: Column, dialect: Dialect) -> list[Cell]:
    """Parse a column's cells, each distinct string only once."""
    strings = {cell for cell in cells if type(cell) is str}
    parsed = {cell: parse_cell(cell, column, dialect) for cell in strings}
    return [parsed[c] if type(c) is str else parse_cell(c, column, dialect) for c in cells]


def text_of(row: Mapping[str, Any], columns: Sequence[Column]) -> str:
    """Return a row's text, joining several text columns with line breaks."""
    if len(columns) > 1:
        return "\n".join(filter(None, (text_of(row, [column]).strip() for column in columns)))
    (column,) = columns
    cell = row.get(column.name)
    if column.kind != "text":  # its cells are lists, which a CSV file holds as printed
        cell = parse_printed(cell)
    if is_list_of_strings(cell):
        return (" " if column.kind == "tokens" else "\n").join(cell)
    return cell_text(cell)


def parse_cell(cell: Any, column: Column, dialect: Dialect) -> Cell:
    """Parse one cell as its column's kind: a category, a date or a number."""
    written = cell_text(cell).strip()
    is_blank = written.lower() in BLANKS
    if column.kind == "category":
        category = " ".join(unicodedata.normalize("NFKC", written).casefold().split())
        return Cell(written, category, is_blank)
    if column.kind == "date":
        return Cell(written, parse_date(cell, dialect.date_orders.get(column.key)), is_blank)
    number = parse_amount(cell).value(dialect.decimal_marks.get(column.key), column.unit)
    return Cell(written, number, is_blank)


def find_text_columns(schema: Schema, names: Sequence[str]) -> list[Column]:
    """Return the schema's text columns under the given names, or [] if they are missing."""
    text_columns = schema.with_role("text")
    matches = [column_called(names, column.name) for column in text_columns]
    if text_columns and all(matches):
        return [
            column._replace(name=name)
            for column, name in zip(text_columns, matches, strict=True)
            if name
        ]
    is_other_input = TEXT in schema.names("pair", "input") and f"input_{TEXT}" not in names
    plain = None if is_other_input else column_called(names, TEXT)
    return [Column(plain, "text")] if plain else []


def match_input_columns(
    source: str, schema: Schema, names: Sequence[str], texts: Sequence[Column]
) -> Schema:
    """Return the schema with its inputs renamed to match `names`. Raise if one is missing."""
    free = [name for name in names if name not in [column.name for column in texts]]
    matched = list(texts)
    missing = [] if texts else schema.names("text") or [TEXT]
    for column in schema.with_role("pair", "input"):
        if name := _find_column(column, schema, free, texts):
            matched.append(column._replace(name=name))
        else:
            missing.append(column.name)
    if missing:
        raise RnnError(
            f"{source} lacks {format_list(missing, 20)}, which the model reads. It has "
            f"{format_list(names, 20)}."
        )
    return replace(schema, columns=tuple(matched))


def _find_column(
    column: Column, schema: Schema, names: Sequence[str], texts: Sequence[Column]
) -> str | None:
    """Find a pair or input column by its stored name, or by the key that a row of JSON gives it."""
    if column.role == "input":  # a prediction has its own "confidence" beside "input_confidence"
        exact = [name for name in (column.key, column.name) if name in names]
        alike = (column_called(names, name) for name in (column.key, column.name))
        return next(filter(None, exact or alike), None)
    is_another_column = column_called([each.name for each in schema.columns], PAIR) is not None
    has_only_keys = {*names, *(each.name for each in texts)} <= {*schema.input_keys}
    by_key = column_called(names, PAIR) if has_only_keys or not is_another_column else None
    return column_called(names, column.name) or by_key


def parse_keyed_rows(rows: Sequence[Mapping[str, Any]], dialect: Dialect, schema: Schema) -> Inputs:
    """Parse dicts from a list or a request into `Inputs`, matching each row's own keys."""
    schemas: dict[tuple[str, ...], Schema] = {}
    typed: list[dict[str, Any]] = []
    for number, row in enumerate(rows, 1):
        names = tuple(row)
        if names not in schemas:
            texts = find_text_columns(schema, names)
            schemas[names] = match_input_columns(f"Row {number}", schema, names, texts)
        typed.extend(parse_inputs([row], dialect, schemas[names]).rows())
    return Inputs.from_rows(typed)
