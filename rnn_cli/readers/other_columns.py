"""Read the columns beside texts and labels: groups, times, splits and tabular inputs."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Examples
from rnn_cli.data.groups import choose_groups
from rnn_cli.data.labels import label_key
from rnn_cli.data.schema import Column, Dialect, Schema, input_key
from rnn_cli.errors import RnnError, format_list, shorten
from rnn_cli.readers.applying import BLANKS
from rnn_cli.readers.context import SPLIT_NAMES, ReadContext
from rnn_cli.readers.dates import dates_by_order, parse_date
from rnn_cli.readers.names import (
    ID_NAME,
    LABEL_NAMES,
    as_name_list,
    names_a_source,
    requested_columns,
)
from rnn_cli.readers.numbers import parse_amount
from rnn_cli.readers.ratings import are_continuous, usual_unit
from rnn_cli.readers.table import Table, cell_text, column_called, evenly_spaced, name_key

MAX_INPUTS = 300
MIN_GROUPS = 5
MOSTLY = 0.8  # of a column's filled cells
SECONDS_PER_DAY = 86_400
SHEET_DAYS = (20_000, 60_000)  # as a spreadsheet counts them: 1954 to 2064
SHEET_DAY_OF_1970 = 25_569


def split_columns(table: Table, reading: ReadContext) -> list[Column]:
    """Find the columns that decide the split: groups, a time, and train/validation/test marks."""
    settings = reading.settings
    schema = reading.schema

    def find(setting: Any, key: str) -> list[str]:
        if not schema or all(name.isdecimal() for name in as_name_list(setting)):
            return requested_columns(table, setting, key)
        # A later file may lack them.
        return list(filter(None, (column_called(table.columns, n) for n in as_name_list(setting))))

    groups = settings.group_columns if settings.group or not schema else schema.names("group")
    columns = [Column(name, "group") for name in find(groups, "group")]
    for name in find(settings.time, "time"):
        has_dates = _kind_of(table, name) != "number"
        columns.append(Column(name, "time", "date" if has_dates else "number"))

    taken = [*as_name_list(settings.text), *as_name_list(settings.label)]
    taken += schema.names("text", "label") if schema else []
    taken_keys = {*map(name_key, taken), *LABEL_NAMES}
    free = [column for column in table.columns if name_key(column) not in taken_keys]
    min_columns = 3 if reading.label_kind != "none" else 2
    for name in free if len(table.columns) >= min_columns else ():
        if _marks_splits(table, name, is_strict=not schema):
            return [*columns, Column(name, "part")]
    return columns


def _marks_splits(table: Table, column: str, is_strict: bool) -> bool:
    """Return whether a column says train, dev or test. With `is_strict`, raise on other values."""
    if not any(
        cell_text(cell).strip().casefold() in SPLIT_NAMES
        for cell in evenly_spaced(table.cells(column))
    ):
        return False
    counts = Counter(cell.casefold() for cell in table.filled(column))
    odd = [value for value in counts if value not in SPLIT_NAMES]
    splits = {SPLIT_NAMES[value] for value in counts if value in SPLIT_NAMES}
    is_mostly_splits = len(splits) > 1 and sum(counts[value] for value in odd) < counts.total() / 2
    if odd and is_mostly_splits and is_strict:
        raise RnnError(
            f"{table.name}: the column {column!r} marks each row's split, but also has "
            f"{format_list(odd, 3)}. Write train, dev or test there, or delete those rows."
        )
    return is_mostly_splits or not odd


def with_row_info(rows: Examples, table: Table, dialect: Dialect, schema: Schema) -> Examples:
    """Attach each row's groups, time, split and unused cells, from a table of the same rows."""
    if groups := [_ids(table, name) for name in schema.names("group")]:
        rows = rows.with_info("groups", zip(*groups, strict=True))
    for column in schema.with_role("time"):
        rows = rows.with_info("time", _times(table, column, dialect))
    for name in schema.names("part"):
        marks = (cell_text(cell).strip().casefold() for cell in table.cells(name))
        rows = rows.with_info("split", map(SPLIT_NAMES.get, marks))
    if others := schema.names("group", "time", "unused"):
        cells = ({name: row.cells.get(name) for name in others} for row in table.rows)
        rows = rows.with_info("other_cells", cells)
    return rows


def _ids(table: Table, column: str) -> list[str | None]:
    """Return a column's cells as normalized ids, so that 7 and 7.0 are equal."""
    cells = list(map(cell_text, table.cells(column)))
    keys = {cell: label_key(cell) or None for cell in set(cells)}
    return [keys[cell] for cell in cells]


def _times(table: Table, column: Column, dialect: Dialect) -> list[float | None]:
    """Parse a time column: dates to seconds since 1970, and other numbers as they are."""

    def time_in(cell: Any) -> float | None:
        date = parse_date(cell, dialect.date_orders.get(column.key))
        number = parse_amount(cell).value(dialect.decimal_marks.get(column.key), "")
        if number is not None and (column.kind == "number" or not date):
            if SHEET_DAYS[0] <= number < SHEET_DAYS[1] and has_sheet_days:
                return (number - SHEET_DAY_OF_1970) * SECONDS_PER_DAY
            if column.kind == "number":
                return number
            date = parse_date(re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", cell_text(cell)), None)
        if not date and cell_text(cell).strip():
            raise RnnError(
                f"{table.name}, column {column.name!r}: {shorten(cell_text(cell))!r} is no date. "
                "Write it as in 2025-03-31, or leave it blank."
            )
        return date.timestamp() if date else None

    numbers = (parse_amount(cell).value(None, "") or 0 for cell in table.filled(column.name))
    has_sheet_days = column.kind != "number" or all(
        SHEET_DAYS[0] <= number < SHEET_DAYS[1] for number in numbers
    )
    return list(map(time_in, table.cells(column.name)))


def detect_group_columns(
    table: Table, candidates: Sequence[str], labels: list[Any] | None
) -> list[Column]:
    """Choose group columns automatically: those named as ids, whose cells repeat as groups do."""
    named = {name: _ids(table, name) for name in candidates if names_a_source(name)}
    all_ids = list(named.values())
    named = {name: ids for name, ids in named.items() if _repeat_as_groups_do(ids)}
    named = {name: ids for name, ids in named.items() if not _is_a_counter(ids, all_ids)}
    if not named:
        return []
    classes = [label_key(cell_text(label)) for label in labels or [""] * len(table.cells(""))]
    if labels and are_continuous(labels):  # as their fifths, from the lowest to the highest
        numbers = [
            parse_amount(label).value(None, parse_amount(label).unit) or 0 for label in labels
        ]
        classes = list(
            map(str, np.searchsorted(np.quantile(numbers, [0.2, 0.4, 0.6, 0.8]), numbers))
        )
    named = {name: ids for name, ids in named.items() if not _encodes_label(ids, classes)}
    return [Column(name, "group") for name in choose_groups(table.name, named, classes)]


def _repeat_as_groups_do(ids: list[str | None]) -> bool:
    filled = list(filter(None, ids))
    return MIN_GROUPS <= len(set(filled)) < len(filled)


def _encodes_label(ids: list[str | None], classes: list[str]) -> bool:
    """Return whether the ids encode the label, so that holding one out would remove a class."""
    ids_of_class: dict[str, Counter[str | None]] = defaultdict(Counter)
    for key, name in zip(ids, classes, strict=True):
        ids_of_class[name][key] += 1
    recurring = [counts for counts in ids_of_class.values() if counts.total() > 1]
    coded = sum(
        counts.total() for counts in recurring if max(counts.values()) >= 0.9 * counts.total()
    )
    return coded >= len(ids) / 2


def _is_a_counter(ids: list[str | None], all_ids: list[list[str | None]]) -> bool:
    """Return whether the ids are a counter that keeps restarting, as a dialogue's turns are.

    If it always runs equally far, it may be ids that take turns. It is then a counter only if
    another id changes just where it starts again.
    """
    filled = list(filter(None, ids))
    if not all(number.isdecimal() and len(number) < 10 for number in filled):
        return False
    steps = list(pairwise(map(int, filled)))
    first = min(map(int, filled))
    if sum(after in (before + 1, first) for before, after in steps) < 0.9 * len(steps):
        return False
    restarts = [after == first for _, after in steps]
    changes = ([before != after for before, after in pairwise(other)] for other in all_ids)
    return len({before for before, after in steps if after == first}) > 1 or restarts in changes


def input_columns(table: Table, unused: Sequence[str], settings: DataConfig) -> list[Column]:
    """Return the tabular input columns of `data.columns`, each with its inferred kind and unit."""
    if settings.wants_all_columns:
        chosen = [name for name in unused if _is_informative(table, name)]
    else:
        chosen = list(dict.fromkeys(requested_columns(table, settings.columns, "columns")))
    if len(chosen) > MAX_INPUTS:
        raise RnnError(f"data.columns: {len(chosen):,} columns are over the limit of {MAX_INPUTS}.")
    columns = []
    for name in chosen:
        kind = _kind_of(table, name)
        unit = usual_unit(_filled_sample(table, name)) if kind == "number" else ""
        columns.append(Column(name, "input", kind, unit, input_key(name, table.columns)))
    return columns


def _filled_sample(table: Table, column: str) -> Sequence[str]:
    return evenly_spaced([cell for cell in table.filled(column) if cell.lower() not in BLANKS])


def _kind_of(table: Table, column: str) -> str:
    """Infer whether a column holds dates, numbers or categories."""
    cells = _filled_sample(table, column)
    unit = usual_unit(cells)
    dates = [cell for cell in cells if dates_by_order(cell)]
    numbers = [cell for cell in cells if parse_amount(cell).value(None, unit) is not None]
    are_numbers = bool(cells) and len(numbers) >= MOSTLY * len(cells)
    # 09.2021 is a month and no number, but 7/10 is a mark out of ten.
    has_years = all(re.search(r"(19|20)\d\d", cell) for cell in dates)
    if dates and len(dates) >= MOSTLY * len(cells) and (has_years or not are_numbers):
        return "date"
    return "number" if are_numbers else "category"


def _is_informative(table: Table, column: str) -> bool:
    """Return whether a column could be a useful input: neither a row id nor a constant."""
    cells = [cell_text(cell).strip() for cell in table.cells(column)]
    distinct = set(cells)
    if len(distinct) < len(cells):
        return len(distinct) > 1
    if all(map(str.isdecimal, cells)):
        numbers = list(map(int, cells))
        are_row_numbers = max(numbers) - min(numbers) < 2 * len(cells)
        return not (are_row_numbers or ID_NAME.search(column))
    are_codes = all(" " not in cell for cell in cells) and _kind_of(table, column) == "category"
    return not (ID_NAME.search(column) or are_codes)
