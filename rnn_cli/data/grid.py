"""Rows of cells, from a CSV file or a sheet, into a table: where its header is, if it has one."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from rnn_cli.data.columns import LABEL_NAMES, TEXT_NAMES, name_key
from rnn_cli.data.table import SAMPLE_ROWS, Row, Table, cell_text, is_blank
from rnn_cli.errors import RnnError, counted

log = logging.getLogger(__name__)

MAX_TITLE_ROWS = 30


class Record(NamedTuple):
    number: int
    cells: Sequence[Any]


def to_table(
    name: str,
    records: Iterator[Record],
    hints: Iterable[str],
    delimiter: str | None = None,
    ahead: int = SAMPLE_ROWS,
) -> Table:
    """`hints` are column names to expect beside the usual ones."""
    sample = list(islice(records, ahead))
    filled = [record for record in sample if not is_blank(record.cells)]
    if not filled:
        raise RnnError(f"{name} is empty.")
    header = named_header(filled, hints)
    top = header or _first_full(filled)
    if titles := filled.index(top):
        log.info("%s: skipped %s above the table.", name, counted(titles, "row"))
    if header or not _is_data(top, filled[titles + 1 :]):
        names, body = [cell_text(cell).strip() for cell in top.cells], sample.index(top) + 1
        if not header:
            log.info("%s: took row %d as the header.", name, top.number)
    else:
        log.info("%s seems to have no header; its columns are numbered from 1.", name)
        names, body = [""] * len(top.cells), sample.index(top) if titles else 0
    if delimiter is None:  # a sheet has cells beyond its header; a CSV file has a mistake there
        names += [""] * (max(len(record.cells) for record in filled) - len(names))
    while not names[-1] and all(is_blank(r.cells[len(names) - 1 :]) for r in filled[titles:]):
        names.pop()
    columns = _distinct(names)
    # Where the last column may be empty, one empty cell too many means that the others have moved.
    usual = Counter(len(record.cells) for record in filled[titles:]).most_common(1)[0][0]
    may_end_empty = any(is_blank(r.cells[len(columns) - 1 :]) for r in filled[titles:])
    widest = max(usual, len(top.cells)) if delimiter and may_end_empty else math.inf
    rows = _rows(name, columns, chain(sample[body:], records), widest)
    return Table(name, columns, rows, delimiter)


def named_header(filled: Sequence[Record], hints: Iterable[str]) -> Record | None:
    """The row near the top that has the most expected column names."""
    expected = {*TEXT_NAMES, *LABEL_NAMES, *(name_key(h) for h in hints if not h.isdecimal())}
    one_column = Counter(_filled(record) for record in filled).most_common(1)[0][0] == 1

    def names_in(record: Record) -> int:
        if _filled(record) == 1 and not (one_column and record in filled[:2]):
            return 0  # a title, such as "Reviews"
        places = [i for i, cell in enumerate(record.cells) if name_key(cell_text(cell)) in expected]
        # In a file with no header, "question" may be a label; then it occurs again.
        return sum(not _recurs(record, place, filled) for place in places)

    best = max(filled[:MAX_TITLE_ROWS], key=names_in)
    return best if names_in(best) else None


def _filled(record: Record) -> int:
    return sum(not is_blank([cell]) for cell in record.cells)


def _first_full(filled: Sequence[Record]) -> Record:
    """The first row that is about as wide as most. A pandas header leaves its first cell empty."""
    usual = Counter(_filled(record) for record in filled).most_common(1)[0][0]
    return next(record for record in filled if _filled(record) >= max(min(usual, 2), usual - 1))


def _recurs(record: Record, place: int, others: Sequence[Record]) -> bool:
    return any(
        other.cells[place : place + 1] == record.cells[place : place + 1]
        and other.cells != record.cells
        for other in others
    )


def _is_data(top: Record, below: Sequence[Record]) -> bool:
    """Column names are not numbers, ids or sentences, and do not occur again in their column."""

    def is_value(place: int, text: str) -> bool:
        next_text = "".join(map(cell_text, below[0].cells[place : place + 1])) if below else ""
        return bool(
            re.fullmatch(r"-?[\d.]+|.{60,}|.*[，。！!].*", text, re.DOTALL)
            or re.sub(r"\d", "0", text) == re.sub(r"\d", "0", next_text) != re.sub(r"\d", "", text)
            or _recurs(top, place, below)
        )

    texts = [cell_text(cell).strip() for cell in top.cells]
    return len(texts) == 1 or any(is_value(place, text) for place, text in enumerate(texts) if text)


def _distinct(names: list[str]) -> list[str]:
    columns: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        name = name or f"column {place}"
        while name in columns:
            name = f"{name} ({place})"
        columns[name] = None
    return list(columns)


def _rows(name: str, columns: list[str], records: Iterable[Record], widest: float) -> Iterator[Row]:
    for number, cells in records:
        spare = cells if len(cells) > widest else cells[len(columns) :]
        if not is_blank(spare):
            raise RnnError(
                f"{name}, row {number}: {len(cells)} cells under {counted(len(columns), 'column')}."
                " If a text contains the separator, put the text in double quotes."
            )
        yield Row(number, dict(zip(columns, cells, strict=False)))
