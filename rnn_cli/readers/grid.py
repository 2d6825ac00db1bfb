"""Build a table from the rows of a CSV file or a sheet, finding its header if it has one."""

import logging
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from rnn_cli.data.identity import unescape_formula
from rnn_cli.data.schema import Dialect
from rnn_cli.errors import DataSettingsError, RnnError, Suggestion, format_list, pluralize
from rnn_cli.readers.names import LABEL_NAMES, TEXT_NAMES, is_written_by_rnn
from rnn_cli.readers.table import SAMPLE_ROWS, Row, Table, cell_text, is_blank, name_key

log = logging.getLogger(__name__)

MAX_TITLE_ROWS = 30
MAX_COLUMNS = 20_000
USUAL_NAMES = {*TEXT_NAMES, *LABEL_NAMES, "subject", "title", "标题"}


class Record(NamedTuple):
    number: int
    cells: Sequence[Any]


class TableHints(NamedTuple):
    """What is known about a table before it is read."""

    columns: Sequence[str] = ()  # names to expect beside the usual ones
    header: bool | int | None = None  # `data.header`
    ahead: int = SAMPLE_ROWS  # rows that are read at once, to detect the layout
    rarely_has_header: bool = False
    has_only_usual_header: bool = False  # as where the training file had none


def to_table(
    name: str, records: Iterator[Record], hints: TableHints, delimiter: str | None = None
) -> Table:
    """Build a table from records: skip any title, find the header, and name the columns."""
    records = _within_limit(name, records)
    sample = list(islice(records, max(hints.ahead, hints.header or 0)))
    filled = [record for record in sample if not is_blank(record.cells)]
    if not filled:
        raise RnnError(f"{name} is empty.")
    top, is_header = _top_row(name, filled, hints)
    if titles := filled.index(top):
        log.info("%s: skipped %s above the table.", name, pluralize(titles, "row"))
    if is_header:
        names = [cell_text(cell).strip() for cell in top.cells]
        body = sample.index(top) + 1
    else:
        names = [""] * len(top.cells)
        body = sample.index(top) if titles else 0
    if delimiter is None:
        # A sheet has cells beyond its header; a CSV file has a mistake there.
        names += [""] * (max(len(record.cells) for record in filled) - len(names))
    used = max(_width(record.cells) for record in filled[titles:])
    columns = _unique_names(names[: max(_width(names), used)])
    # Where the last column may be empty, one empty cell too many means that the others have moved.
    usual = Counter(len(record.cells) for record in filled[titles:]).most_common(1)[0][0]
    may_end_empty = any(is_blank(r.cells[len(columns) - 1 :]) for r in filled[titles:])
    widest = max(usual, len(top.cells)) if delimiter and may_end_empty else math.inf
    rows = _rows(name, columns, chain(sample[body:], records), widest)
    if is_written_by_rnn(columns):
        rows = map(_unescape_formulas, rows)
    dialect = Dialect(separator=delimiter, header=top.number if is_header else 0)
    return Table(name, columns, rows, dialect)


def _unescape_formulas(row: Row) -> Row:
    cells = row.cells.items()
    return row._replace(cells={n: unescape_formula(c) if type(c) is str else c for n, c in cells})


def _top_row(name: str, filled: list[Record], hints: TableHints) -> tuple[Record, bool]:
    """Return the table's first row, and whether it is a header. Raise if that is unclear."""
    if hints.header is False:
        return filled[0], False
    if hints.header and hints.header is not True:
        if not (stated := [record for record in filled if record.number == hints.header]):
            raise RnnError(f"{name}: data.header is {hints.header}, but that row is empty.")
        return stated[0], True
    if header := named_header(filled, hints):
        return header, True
    top = _first_full(filled)
    below = filled[filled.index(top) + 1 :]
    texts = [cell_text(cell).strip() for cell in top.cells]
    if hints.header:
        return top, True
    is_prose = any(len(text.split()) > 3 and not text.endswith(("?", ":")) for text in texts)
    is_data = len(texts) == 1 or hints.has_only_usual_header
    is_data = is_data or _has_values(top, below) or _has_scripts_of_columns(top, below)
    if is_data or (is_prose and hints.rarely_has_header):
        log.info("%s seems to have no header; its columns are numbered from 1.", name)
        return top, False
    if is_prose and len(texts) <= 3:
        choices = [
            Suggestion("If it is", {"header": True}),
            Suggestion("If not", {"header": False}),
        ]
        raise DataSettingsError(
            f"{name}: is row {top.number} a header ({format_list(texts)})?", choices
        )
    log.info("%s: took row %d as the header (data.header overrides this).", name, top.number)
    return top, True


def named_header(filled: Sequence[Record], hints: TableHints) -> Record | None:
    """Find the header by its usual column names, such as "text" and "label", or return None.

    It is the first row with two such names. Failing that, it is the first with one, and with more
    worded cells than the row above it, as under a title.
    """
    expected = USUAL_NAMES | {name_key(name) for name in hints.columns if not name.isdecimal()}
    one_column = Counter(map(_filled, filled)).most_common(1)[0][0] == 1
    top = filled[:2] if one_column else [r for r in filled[:MAX_TITLE_ROWS] if _filled(r) > 1]
    by_number = {record.number: record.cells for record in filled[:MAX_TITLE_ROWS]}

    def usual_names(record: Record) -> int:
        cells = enumerate(record.cells)
        indices = [index for index, cell in cells if name_key(cell_text(cell)[:99]) in expected]
        # In a file with no header, "question" may be a label; then it occurs again.
        return sum(not _recurs(record, index, filled) for index in indices)

    def stands_under_a_title(record: Record) -> bool:
        if one_column or record is top[0]:
            return True
        is_wordier = _words(record.cells) > _words(by_number.get(record.number - 1, ()))
        return is_wordier and not _has_values(record, filled[filled.index(record) + 1 :])

    counts = [(record, usual_names(record)) for record in top]
    with_two = (record for record, count in counts if count > 1)
    with_one = (record for record, count in counts if count and stands_under_a_title(record))
    return next(chain(with_two, with_one), None)


def _words(cells: Sequence[Any]) -> int:
    return sum(any(map(str.isalpha, cell_text(cell)[:99])) for cell in cells)


def _within_limit(name: str, records: Iterator[Record]) -> Iterator[Record]:
    for record in records:
        if len(record.cells) > MAX_COLUMNS:
            raise RnnError(
                f"{name}, row {record.number}: over the limit of {MAX_COLUMNS:,} columns."
            )
        yield record


def _width(cells: Sequence[Any]) -> int:
    """Count a row's cells, without the blank ones at its end."""
    return next(
        (len(cells) - n for n, cell in enumerate(reversed(cells)) if not is_blank([cell])), 0
    )


def _filled(record: Record) -> int:
    return sum(not is_blank([cell]) for cell in record.cells)


def _first_full(filled: Sequence[Record]) -> Record:
    """Return the first row that is about as wide as most. A pandas header lacks one cell."""
    usual = Counter(_filled(record) for record in filled).most_common(1)[0][0]
    return next(record for record in filled if _filled(record) >= max(min(usual, 2), usual - 1))


def _recurs(record: Record, index: int, others: Sequence[Record]) -> bool:
    return any(
        other.cells[index : index + 1] == record.cells[index : index + 1]
        and other.cells != record.cells
        for other in others
    )


def _has_values(top: Record, below: Sequence[Record]) -> bool:
    """Return whether the top row holds data: numbers, ids, sentences or values that recur below."""

    def is_value(index: int, text: str) -> bool:
        next_text = "".join(map(cell_text, below[0].cells[index : index + 1])) if below else ""
        return bool(
            re.fullmatch(r"-?\d[\d./: -]*|\.\d+|[\[{].*[]}]|.{60,}|.*[，。！!].*", text, re.DOTALL)
            or re.sub(r"\d", "0", text) == re.sub(r"\d", "0", next_text) != re.sub(r"\d", "", text)
            or _recurs(top, index, below)
        )

    texts = [cell_text(cell).strip() for cell in top.cells]
    return any(is_value(index, text) for index, text in enumerate(texts) if text)


def _has_scripts_of_columns(top: Record, below: Sequence[Record]) -> bool:
    """Return whether two columns differ in script, and the top row too. A header has one."""

    def scripts(record: Record) -> tuple[str, ...]:
        letters = (next(filter(str.isalpha, cell_text(cell)), " ") for cell in record.cells[:2])
        return tuple(unicodedata.name(letter, " ").partition(" ")[0] for letter in letters)

    usual = Counter(map(scripts, below)).most_common(1)[0][0] if below else ()
    return len({*usual} - {"SPACE"}) == 2 and scripts(top) == usual


def _unique_names(names: list[str]) -> list[str]:
    """Make column names unique, and number the blank ones."""
    columns: dict[str, None] = {}
    for index, name in enumerate(names, 1):
        name = name or f"column {index}"
        while name in columns:
            name = f"{name} ({index})"
        columns[name] = None
    return list(columns)


def _rows(name: str, columns: list[str], records: Iterable[Record], widest: float) -> Iterator[Row]:
    """Yield each record as a `Row`. Raise if it has more cells than there are columns."""
    for number, cells in records:
        spare = cells if len(cells) > widest else cells[len(columns) :]
        if not is_blank(spare):
            raise RnnError(
                f"{name}, row {number}: {len(cells)} cells under "
                f"{pluralize(len(columns), 'column')}. If a text contains the separator, put the "
                "text in double quotes."
            )
        yield Row(number, dict(zip(columns, cells, strict=False)))
