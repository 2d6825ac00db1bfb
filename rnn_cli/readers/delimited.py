"""Read CSV and TSV files, detecting the separator and tolerating stray quotes."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, dropwhile, islice

from rnn_cli.readers.grid import MAX_COLUMNS, Record, TableHints, named_header, to_table
from rnn_cli.readers.table import Table, is_blank
from rnn_cli.system.decoding import MAX_LINE_LENGTH

DELIMITERS = "\t,;|"  # on a tie the first wins: a text holds a comma far more often than a tab
OPENING_LINES = 30
MIN_EVEN_LINES = 10
ONE_COLUMN = "\x1f"  # a separator that does not occur


def read_delimited(
    name: str,
    lines: Iterator[str],
    hints: TableHints,
    delimiter: str | None,
    read_again: Callable[[], Iterable[str]] | None,
) -> Table:
    """Read CSV lines into a table, detecting the separator and the quoting unless they are given.

    `read_again` yields the whole file anew. It is None for a pipe.
    """
    sample = list(islice(lines, hints.ahead))
    stated = re.fullmatch(r'"?sep=([^\n"])"?[\t,;|]*\r?\n?', sample[0], re.I) if sample else None
    if stated:
        delimiter = stated[1]
        sample = sample[1:]
    delimiter = delimiter or _find_delimiter(sample, hints)
    # Typed by hand as "label, text": only then is a space after the separator not part of a cell.
    first = next((line for line in sample if delimiter in line), "")
    spaced = first.count(f"{delimiter} ") == first.count(delimiter) > 0
    first_number = 2 if stated else 1
    records = _parse_records(chain(sample, lines), delimiter, spaced, first_number)
    quoting = not _are_quotes_text(sample, read_again, delimiter)
    if not quoting:
        numbered = enumerate(chain(sample, lines), first_number)
        records = (Record(n, line.rstrip("\r\n").split(delimiter)) for n, line in numbered)
    table = to_table(name, records, hints, delimiter)
    return replace(table, dialect=replace(table.dialect, quoting=quoting))


def _are_quotes_text(
    sample: Sequence[str], read_again: Callable[[], Iterable[str]] | None, delimiter: str
) -> bool:
    """Return whether the file is unquoted, so that its quotes are plain characters.

    It is if every line is a whole row without quoting, and parsing the quotes would often fail.
    """
    widths = Counter(line.count(delimiter) for line in sample if line.strip())
    if widths.total() < MIN_EVEN_LINES or not (width := widths.most_common(1)[0][0]):
        return False
    quoted_widths = Counter(_quoted_width(line, delimiter) for line in sample if line.strip())
    usual = quoted_widths.most_common(1)[0][0] or width + 1
    fits: Counter[bool] = Counter()  # of the lines in which a cell opens with a quote
    lines = read_again() if read_again else sample
    for line in dropwhile(lambda title: title.count(delimiter) != width, lines):
        if line.count(delimiter) != width and line.strip():
            return False
        if f'{delimiter}"' in delimiter + line:
            fits[_quoted_width(line, delimiter) == usual] += 1
    return fits[False] > 0 and 4 * fits[False] >= fits[True]


def _quoted_width(line: str, delimiter: str) -> int:
    """Count a line's cells as strict CSV, or return 0 if it is not valid."""
    try:
        return len(next(csv.reader([line], delimiter=delimiter, strict=True)))
    except csv.Error:
        return 0


def ragged_rows(lines: Sequence[str]) -> Iterator[Sequence[str]]:
    """Parse rows of differing widths, taking the separator that comes first in most lines."""
    firsts = Counter(mark[0] for line in lines if (mark := re.search(f"[{DELIMITERS}]", line)))
    delimiter = "\t" if firsts["\t"] else max(firsts, key=firsts.__getitem__, default=ONE_COLUMN)
    return (record.cells for record in _parse_records(lines, delimiter, spaced=True))


def has_header(lines: Sequence[str], hints: TableHints) -> bool:
    """Return whether a text file opens with a table's header, and not with prose like one."""
    for delimiter in DELIMITERS:
        if header := _header(_filled_records(lines[:OPENING_LINES], delimiter), hints):
            # "Question, where is my card" has a column's name in it, but is prose.
            prose = any(cell[:1] == " " or len(cell.split()) > 3 for cell in header.cells)
            if delimiter == "\t" or not prose:
                return True
    return False


def is_regular(lines: Sequence[str], delimiters: str = DELIMITERS, min_width: int = 2) -> bool:
    """Return whether one of the delimiters cuts nearly every line into the same number of cells."""
    for delimiter in delimiters:
        widths = Counter(len(record.cells) for record in _filled_records(lines, delimiter))
        if any(w >= min_width and n >= 0.95 * widths.total() for w, n in widths.items()):
            return True
    return False


def _find_delimiter(sample: Sequence[str], hints: TableHints) -> str:
    fitness = {delimiter: _fitness(sample, delimiter, hints) for delimiter in DELIMITERS}
    best = max(DELIMITERS, key=fitness.__getitem__)
    named, regularity = fitness[best]
    # Under a lone "text", commas belong to the texts, however regular they are.
    one_column = best == "," and _opens_with_name(sample, hints)
    return best if named or (regularity > 0.5 and not one_column) else ONE_COLUMN


def _opens_with_name(sample: Sequence[str], hints: TableHints) -> bool:
    records = _filled_records(sample, ONE_COLUMN)
    return bool(records and named_header(records, hints))


def _fitness(sample: Sequence[str], delimiter: str, hints: TableHints) -> tuple[bool, float]:
    """Return whether a delimiter yields a header, and what fraction of rows are equally wide."""
    records = _filled_records(sample, delimiter)
    widths = Counter(len(record.cells) for record in records if len(record.cells) > 1)
    if not widths:
        return False, 0
    return _header(records, hints) is not None, max(widths.values()) / len(records)


def _header(records: Sequence[Record], hints: TableHints) -> Record | None:
    header = named_header(records, hints) if records else None
    return header if header and len(header.cells) > 1 else None


def _filled_records(sample: Sequence[str], delimiter: str) -> list[Record]:
    """Parse a sample's non-blank rows, skipping lines so long that they would only cost time."""
    records = _parse_records((line for line in sample if len(line) < MAX_COLUMNS * 5), delimiter)
    return [record for record in records if not is_blank(record.cells)]


def _parse_records(
    lines: Iterable[str], delimiter: str, spaced: bool = False, first_number: int = 1
) -> Iterator[Record]:
    """Parse strict CSV into numbered records. A line with a stray quote is a row of its own."""
    csv.field_size_limit(MAX_LINE_LENGTH)
    source = iter(lines)
    numbers = count(first_number)
    taken: list[str] = []

    def feed() -> Iterator[str]:
        for line in source:
            # Files that were joined each bring their byte-order mark.
            line = line if taken else line.removeprefix("\ufeff")
            taken.append(line)
            yield line

    def strictly(some: Iterable[str]) -> Iterator[list[str]]:
        return csv.reader(some, delimiter=delimiter, skipinitialspace=spaced, strict=True)

    def alone(line: str) -> list[str]:
        try:
            return next(strictly([line]), [])
        except csv.Error:
            return _split_leniently(line, delimiter)

    again: list[str] = []
    while True:
        try:
            for cells in strictly(chain(again, feed())):
                yield Record(next(numbers), cells)
                taken.clear()
            return
        except csv.Error:
            # A quote that opens on a later one of these lines would fail at the same place, so
            # each is read alone. Only the last may begin a sound row of several lines.
            failed, again = (taken[:-1], taken[-1:]) if taken[1:] else (taken[:], [])
            yield from (Record(next(numbers), alone(line)) for line in failed)
            taken[:] = again


def _split_leniently(line: str, delimiter: str) -> list[str]:
    """Split a line into cells, treating a quote as text unless it wraps a whole cell."""
    end = re.escape(delimiter)
    cell = re.compile(rf'(?:"((?:[^"]|"")*+)" *|([^{end}]*)){end}')
    return [
        match[2] if match[1] is None else match[1].replace('""', '"')
        for match in cell.finditer(line.rstrip("\r\n") + delimiter)
    ]
