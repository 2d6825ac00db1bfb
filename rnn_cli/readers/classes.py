"""Read `--classes`: class names, or a file with a name and its descriptions in each row."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Examples
from rnn_cli.data.labels import MAX_CLASSES, name_as_text
from rnn_cli.data.target import Target
from rnn_cli.errors import RnnError, format_list
from rnn_cli.readers.delimited import ragged_rows
from rnn_cli.readers.formats import MAX_DATA_BYTES, SUFFIXES, check_readable, open_table
from rnn_cli.readers.names import LABEL_NAMES
from rnn_cli.readers.table import cell_text, name_key
from rnn_cli.system.decoding import is_file, read_lines, user_path

HEADINGS = {*LABEL_NAMES, "name", "classes", "名称"}


def read_classes(settings: DataConfig, target: type[Target]) -> Examples:
    """Return the class names and descriptions as labelled examples, for zero-shot training."""
    first, *others = settings.classes
    path = user_path(first)
    if not others and (path.suffix.lower() in (*SUFFIXES, ".txt") or is_file(path)):
        rows = _file_rows(path, settings)
    else:
        names = settings.classes if others else re.split("[,，、]", first)
        rows = [[name.strip()] for name in names if name.strip()]
    described = [
        (text, row[0]) for row in rows for text in (name_as_text(row[0]), *row[1:]) if text
    ]
    if undescribed := sorted({row[0] for row in rows} - {label for _, label in described}):
        raise RnnError(
            f"--classes: {format_list(undescribed)} would tell an encoder nothing. Use words, or "
            "a file with a name and its description in each row."
        )
    if not 2 <= len(labels := {label for _, label in described}) <= MAX_CLASSES:
        raise RnnError(
            f"--classes: expected 2 to {MAX_CLASSES:,} names with commas between them, or a file "
            f"of them; found {len(labels):,} ({format_list(labels, 3)})."
        )
    described = list(dict.fromkeys(described))
    texts = [text for text, _ in described]
    return Examples.from_inputs(
        texts, target.from_labels([(label,) for _, label in described]).normalize_labels(settings)
    )


def _file_rows(path: Path, settings: DataConfig) -> list[list[str]]:
    """Read a file of classes into rows of [name, *descriptions], dropping any header."""
    check_readable(path)
    kind = SUFFIXES.get(path.suffix.lower(), "csv")
    rows: Iterator[Sequence[Any]]
    if kind == "csv":
        rows = ragged_rows(list(read_lines(path, settings.encoding)))
    elif kind == "excel":
        from rnn_cli.readers.workbooks import sheet_records

        rows = (record.cells for record in sheet_records(path, None, MAX_DATA_BYTES))
    else:
        table = open_table(path, DataConfig(), None, "class", whole=True)
        columns = sorted(table.columns, key=lambda column: name_key(column) not in HEADINGS)
        rows = ([row.cells.get(column) for column in columns] for row in table.rows)
    filled = [texts for row in rows if any(texts := _texts(row))]
    index = 0
    for number, row in enumerate(filled[:2]):  # a header, perhaps under a title
        headings = [index for index, cell in enumerate(row) if name_key(cell) in HEADINGS]
        if headings and (number == 0 or (row[1:] and not any(filled[0][1:]))):
            index = headings[0]
            del filled[: number + 1]
            break
    if nameless := [row for row in filled if not any(row[index : index + 1])]:
        raise RnnError(
            f"{path}: a description has no class beside it: "
            f"{format_list(filter(None, nameless[0]))}."
        )
    return [[row[index], *row[:index], *row[index + 1 :]] for row in filled]


def _texts(cells: Sequence[Any]) -> list[str]:
    items = [item for cell in cells for item in (cell if isinstance(cell, list) else [cell])]
    return [cell_text(item).strip() for item in items]
