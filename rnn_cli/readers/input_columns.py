"""Which columns a model reads beside the text: a second text, and those of `data.columns`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Dataset
from rnn_cli.data.inputs import PAIR, TEXT, input_name
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.errors import RnnError, listing
from rnn_cli.readers.columns import (
    BOOKKEEPING,
    TEXT_NAMES,
    asked_columns,
    column_called,
    name_key,
    names_in,
)
from rnn_cli.readers.side_columns import side_column
from rnn_cli.readers.table import Row, Table, cell_text

MAX_COLUMNS = 300
ID_NAME = re.compile(r"(?i:\b|_)(?i:id|idx|no|number|key|index|uuid|ref)$|[a-z]I[Dd]$|[编序单]号")
NUMBERED = ("text", "sentence", "sent", "question", "query", "string", "文本", "句子", "问题")
PAIR_NAMES = (
    *((stem + first, stem + second) for stem in NUMBERED for first, second in ("12", "ab")),
    *((name, second) for name in TEXT_NAMES for second in (PAIR, "textpair", "aspect", "方面")),
    *(("premise", "hypothesis"), ("前提", "假设"), ("q1", "q2"), ("s1", "s2")),
)


def pair_columns(
    table: Table, settings: DataConfig, schema: ColumnSchema
) -> tuple[str | None, str | None]:
    """The first text's column, if its name alone tells, and the second's."""
    is_first_file = not (schema.columns or schema.task)
    if not (is_first_file or schema.pair):
        return None, None
    first, second = _named_pair(table)
    if settings.pair_column:
        (asked,) = asked_columns(table, settings.pair_column, "pair")
        return first if asked == second else None, asked
    if schema.pair:
        if not (known := column_called(table, schema.pair) or column_called(table, PAIR) or second):
            raise _missing(table, [schema.pair])
        return first if known == second else None, known
    taken = [*asked_columns(table, settings.text, "text")]
    is_another_text = bool(taken) and taken != [first]
    taken += asked_columns(table, settings.label, "label")
    if not settings.wants_all_columns:
        taken += asked_columns(table, settings.columns, "columns")
    others = [name for name in table.columns if name not in (first, second, *table.reserved)]
    has_a_label = any(not BOOKKEEPING.fullmatch(name_key(name)) for name in others)
    if settings.pair or is_another_text or second in (*taken, *table.reserved) or not has_a_label:
        return None, None
    return first, second


def _named_pair(table: Table) -> tuple[str | None, str | None]:
    by_key = {name_key(column): column for column in table.columns}
    found = ((by_key[a], by_key[b]) for a, b in PAIR_NAMES if a in by_key and b in by_key)
    return next(found, (None, None))


def known_side_columns(table: Table, schema: ColumnSchema) -> dict[str, str]:
    """This table's column for each that the model reads, by the input's name."""
    names = [column["name"] for column in schema.side_columns]
    found = {
        name: column_called(table, input_name(name)) or column_called(table, name) for name in names
    }
    if missing := [name for name in names if not found[name]]:
        raise _missing(table, missing)
    return {input_name(name): column for name, column in found.items() if column}


def named_side_columns(table: Table, settings: DataConfig, schema: ColumnSchema) -> dict[str, str]:
    """Those that are known before the texts and the labels are."""
    if schema.side_columns or schema.columns or settings.wants_all_columns:
        return known_side_columns(table, schema)
    return {input_name(name): name for name in asked_columns(table, settings.columns, "columns")}


def with_other_inputs(
    dataset: Dataset,
    table: Table,
    kept: Sequence[Row],
    named: dict[str, str],
    settings: DataConfig,
    schema: ColumnSchema,
) -> Dataset:
    """`kept` has a row for each of the dataset's. `named` are the `named_side_columns`."""

    def cells(column: str) -> list[str]:
        return [cell_text(row.cells.get(column)).strip() for row in kept]

    others = dataset.other_columns
    used = [name for names in dataset.columns for name in names_in(names)]
    if twice := [name for name in (others.pair, *named.values()) if name in used]:
        raise RnnError(f"{table.name}: {listing(twice)} is the text or the label already.")
    if settings.wants_all_columns and not (schema.columns or schema.side_columns):
        useful = (name for name in others.unused if _could_tell(name, cells(name)))
        named = {input_name(name): name for name in useful}
    if len(named) > MAX_COLUMNS:
        raise RnnError(f"data.columns: {len(named):,} columns are over the limit of {MAX_COLUMNS}.")

    inputs = dataset.train.inputs
    if others.pair:
        inputs = inputs.with_cells(PAIR, cells(others.pair))
    for name, column in named.items():
        inputs = inputs.with_cells(name, cells(column))
    side_columns = schema.side_columns or [
        side_column(column, inputs.columns[name], settings.day_first)._asdict()
        for name, column in named.items()
    ]
    unused = [name for name in others.unused if name not in named.values()]
    return replace(
        dataset,
        train=replace(dataset.train, inputs=inputs),
        other_columns=others._replace(unused=unused),
        side_columns=side_columns,
    )


def _could_tell(column: str, cells: list[str]) -> bool:
    """A row's id cannot, nor can a column that never varies."""
    distinct = set(cells)
    if len(distinct) < len(cells):
        return len(distinct) > 1
    if all(map(str.isdecimal, cells)):
        numbers = list(map(int, cells))
        are_row_numbers = max(numbers) - min(numbers) < 2 * len(cells)
        return not (are_row_numbers or ID_NAME.search(column))
    are_codes = all(" " not in cell for cell in cells)
    is_category = side_column(column, cells, day_first=False).kind == "category"
    return not (ID_NAME.search(column) or (are_codes and is_category))


def _missing(table: Table, names: list[str]) -> RnnError:
    advice = ""
    if table.is_made_up or table.columns == [TEXT]:
        advice = " Give each text with its other inputs, as the rows of a table."
    return RnnError(
        f"{table.name} lacks {listing(names)}, which the model reads. It has "
        f"{listing(table.columns, 20)}.{advice}"
    )
