"""The columns that say how a table's rows are split: their part, their group or their time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Dataset, Examples, Origin, OtherColumns
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.errors import RnnError, listing
from rnn_cli.readers.columns import (
    LABEL_NAMES,
    asked_columns,
    column_called,
    name_key,
    names_a_source,
    names_in,
)
from rnn_cli.readers.dates import parsed_times
from rnn_cli.readers.parts import PARTS
from rnn_cli.readers.table import SAMPLE_ROWS, Row, Table, cell_text

FEWEST_GROUPS = 5
MOSTLY = 0.9


def split_columns(
    table: Table, rows: Sequence[Row], settings: DataConfig, schema: ColumnSchema
) -> OtherColumns:
    """Those that are known before the texts and the labels are, and so can be neither."""

    def asked(name: str | None, role: str) -> str | None:
        if name and schema.columns and not name.isdecimal():  # a later file may lack it
            return column_called(table, name)
        return next(iter(asked_columns(table, name, role)), None)

    taken = [
        name for each in (settings.text, settings.label, *schema.columns) for name in names_in(each)
    ]
    taken_keys = {*map(name_key, taken), *LABEL_NAMES}
    free = [column for column in table.columns if name_key(column) not in taken_keys]
    has_room = len(table.columns) > 2
    part = _part_column(table, rows, free, is_strict=not schema.columns) if has_room else None
    return OtherColumns(asked(settings.group_column, "group"), asked(settings.time, "time"), part)


def with_row_info(
    dataset: Dataset, table: Table, rows: Sequence[Row], found: OtherColumns, settings: DataConfig
) -> Dataset:
    """With what those columns say of each row, and any group that is plainly one."""
    examples = dataset.train
    unused = [column for column in dataset.other_columns.unused if column not in found]
    if not (unused or any(found)):
        return replace(dataset, other_columns=found)
    kept = rows_behind(examples, table, rows)

    def cells(column: str) -> list[Any]:
        return [row.cells.get(column) for row in kept]

    def keys(column: str) -> list[str | None]:
        return [_key(cell) or None for cell in cells(column)]

    if not (settings.group or settings.time):
        named = {column: keys(column) for column in unused if names_a_source(column)}
        groups = [column for column, own in named.items() if _are_groups(own, examples)]
        # The largest groups hide the most.
        found = found._replace(group=min(groups, key=lambda c: len(set(named[c])), default=None))
    if found.group:
        examples = examples.with_info("group", keys(found.group))
    if found.time:
        source = f"{table.name}, column {found.time!r}"
        examples = examples.with_info(
            "time", parsed_times(source, cells(found.time), settings.day_first)
        )
    if found.part:
        examples = examples.with_info("part", (PARTS.get(key or "") for key in keys(found.part)))
    found = found._replace(unused=[column for column in unused if column != found.group])
    return replace(dataset, train=examples, other_columns=found)


def rows_behind(examples: Examples, table: Table, rows: Sequence[Row]) -> list[Row]:
    by_origin = {Origin(row.file or table.name, row.number): row for row in rows}
    return [by_origin[info.origin] for info in examples.info if info.origin]


def _key(cell: Any) -> str:
    return cell_text(cell).strip().casefold()


def _part_column(
    table: Table, rows: Sequence[Row], columns: list[str], is_strict: bool
) -> str | None:
    sample = rows[:: len(rows) // SAMPLE_ROWS + 1]
    for column in columns:
        if not any(_key(row.cells.get(column)) in PARTS for row in sample):
            continue
        counts = Counter(filter(None, (_key(row.cells.get(column)) for row in rows)))
        odd = [value for value in counts if value not in PARTS]
        if not odd:
            return column
        parts = {PARTS[value] for value in counts if value in PARTS}
        is_mostly_parts = sum(counts[value] for value in odd) < counts.total() / 2
        if is_mostly_parts and len(parts) > 1 and is_strict:
            raise RnnError(
                f"{table.name}: the column {column!r} marks each row's part, but also has "
                f"{listing(odd, 3)}. Write train, dev or test there, or delete those rows."
            )
        if is_mostly_parts and len(parts) > 1:
            return column
    return None


def _are_groups(keys: list[str | None], examples: Examples) -> bool:
    """They repeat, and do not merely code the label: then holding one out would take a class."""
    filled = list(filter(None, keys))
    if not FEWEST_GROUPS <= len(set(filled)) < len(filled):
        return False
    groups_of_class: dict[tuple[str, ...], Counter[Any]] = defaultdict(Counter)
    for key, stratum in zip(keys, examples.target.strata(), strict=True):
        groups_of_class[stratum][key] += 1
    rows_in_coded_classes = sum(
        groups.total()
        for groups in groups_of_class.values()
        if max(groups.values()) >= MOSTLY * groups.total()
    )
    return rows_in_coded_classes < len(keys) / 2
