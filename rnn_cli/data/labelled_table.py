"""A table's rows into examples, with a count of every row that is left out."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.columns import text_and_label_columns
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.labels import label_key
from rnn_cli.data.table import SAMPLE_ROWS, UNNAMED, Row, Table, cell_text, is_blank
from rnn_cli.errors import RnnError, counted, listing

log = logging.getLogger(__name__)

# A list of quoted labels or of numbers, as JSON, Python or NumPy prints it into a cell.
_ITEM = r"""'([^']*)'|"([^"]*)"|(-?\d+(?:\.\d+)?)"""
_PRINTED_LIST = re.compile(rf"\[(?>\s*(?:{_ITEM})\s*,?)*\s*\]")


def table_dataset(
    table: Table, settings: DataConfig, known_columns: Sequence[str], multi_label: bool
) -> Dataset:
    """`known_columns` are the training file's, and are used if this table has them too."""
    left_out = defaultdict(list)
    rows = []
    for row in table.rows:
        if is_blank(row.cells.values()):
            left_out["with only blank cells"].append(row.number)
        elif _repeats_header(row):
            left_out["repeating the header"].append(row.number)
        else:
            rows.append(row)
    if not rows:
        raise RnnError(f"{table.name} has a header but no rows.")

    text_asked, label_asked = settings.text, settings.label
    if known_columns and set(known_columns) <= set(table.columns):
        text_asked, label_asked = text_asked or known_columns[0], label_asked or known_columns[1]
    sample = rows[:: len(rows) // SAMPLE_ROWS + 1]
    text, label = text_and_label_columns(table, sample, text_asked, label_asked)
    log.info("%s: texts from '%s', labels from '%s'.", table.name, text, label)

    separator = settings.label_separator
    cells = [_as_list(row.cells.get(label)) for row in rows]
    multi_label |= separator is not None or any(isinstance(cell, list) for cell in cells)
    texts, labels = [], []
    for row, cell in zip(rows, cells, strict=True):
        if isinstance(cell, dict) or isinstance(row.cells.get(text), list | dict):
            raise RnnError(f"{table.name}, row {row.number}: a text or label is a nested value.")
        if table.delimiter and text not in row.cells:  # as the rest of an unquoted line break is
            left_out["without a text"].append(row.number)
        elif (own := _labels(cell, separator)) or multi_label:
            texts.append(cell_text(row.cells.get(text)).strip())
            labels.append(own)
        else:
            left_out["without a label"].append(row.number)

    for reason, numbers in left_out.items():
        count = counted(len(numbers), "row")
        log.warning("%s: left out %s %s (at %s).", table.name, count, reason, listing(numbers, 5))
    _warn_of_swallowed_rows(table, rows, text, {label for own in labels for label in own})
    # A number says nothing of the next file's columns, so only real names are remembered.
    named = () if any(map(UNNAMED.fullmatch, (text, label))) else (text, label)
    return Dataset(table.name, Examples(texts, labels, multi_label), columns=named)


def _repeats_header(row: Row) -> bool:
    return all(
        cell_text(cell).strip() == ("" if UNNAMED.fullmatch(name) else name)
        for name, cell in row.cells.items()
    )


def _as_list(cell: Any) -> Any:
    if isinstance(cell, str) and _PRINTED_LIST.fullmatch(cell.strip()):
        with suppress(ValueError):
            return json.loads(cell)
        return ["".join(groups) for groups in re.findall(_ITEM, cell)]
    return cell


def _labels(cell: Any, separator: str | None) -> tuple[str, ...]:
    if not isinstance(cell, list):
        cell = cell_text(cell).split(separator) if separator else [cell]
    return tuple(label for item in cell if (label := cell_text(item).strip()))


def _warn_of_swallowed_rows(table: Table, rows: list[Row], text: str, labels: set[str]) -> None:
    """Two stray quotes on different lines are valid CSV for one long text. Only labels tell."""
    if (delimiter := table.delimiter) is None:
        return
    keys = set(map(label_key, labels))
    for row in rows:
        lines = [line for line in row.cells.get(text, "").split("\n") if line.strip()]
        if len(lines) < 2:
            continue
        labelled = sum(
            delimiter in line and not keys.isdisjoint(map(label_key, line.split(delimiter)))
            for line in lines
        )
        if labelled >= len(lines) - 1:
            log.warning(
                "%s, row %d: a quote joins %d lines that look like rows into one text. "
                "If it is a stray quote, remove it.",
                table.name,
                row.number,
                len(lines),
            )
