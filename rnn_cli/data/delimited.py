"""CSV and its relatives: finds the separator, and survives stray quotes."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from rnn_cli.data.grid import Record, named_header, to_table
from rnn_cli.data.table import SAMPLE_ROWS, Table, is_blank
from rnn_cli.decoding import MAX_LINE_LENGTH

DELIMITERS = "\t,;|"  # on a tie the first wins: a text holds a comma far more often than a tab
ONE_COLUMN = "\x1f"  # a separator that does not occur


def read_delimited(
    name: str, lines: Iterator[str], hints: Sequence[str], ahead: int = SAMPLE_ROWS
) -> Table:
    """`ahead` rows are read at once, to learn the table's shape."""
    sample = list(islice(lines, ahead))
    stated = re.fullmatch(r'"?sep=([^\n"])"?[\t,;|]*\n?', sample[0], re.I) if sample else None
    if stated:
        delimiter, sample = stated[1], sample[1:]
    else:
        delimiter = _find_delimiter(sample, hints)
    # Typed by hand as "label, text": only then is a space after the separator not part of a cell.
    first = next((line for line in sample if delimiter in line), "")
    spaced = first.count(f"{delimiter} ") == first.count(delimiter) > 0
    records = _records(chain(sample, lines), delimiter, spaced, first_number=2 if stated else 1)
    return to_table(name, records, hints, delimiter, ahead)


def has_header(lines: Sequence[str], hints: Sequence[str]) -> bool:
    """Whether the opening lines of a text file are a table's, and not texts that look like one."""
    for delimiter in DELIMITERS:
        if header := _header(_filled_records(lines, delimiter), hints):
            # "Question, where is my card" has a column's name in it, but is prose.
            prose = any(cell[:1] == " " or len(cell.split()) > 3 for cell in header.cells)
            if delimiter == "\t" or not prose:
                return True
    return False


def _find_delimiter(sample: Sequence[str], hints: Sequence[str]) -> str:
    fitness = {delimiter: _fitness(sample, delimiter, hints) for delimiter in DELIMITERS}
    best = max(DELIMITERS, key=fitness.__getitem__)
    named, regularity = fitness[best]
    # Under a lone "text", commas belong to the texts, however regular they are.
    one_column = best == "," and _opens_with_name(sample, hints)
    return best if named or (regularity > 0.5 and not one_column) else ONE_COLUMN


def _opens_with_name(sample: Sequence[str], hints: Sequence[str]) -> bool:
    return named_header(_filled_records(sample, ONE_COLUMN), hints) is not None


def _fitness(sample: Sequence[str], delimiter: str, hints: Sequence[str]) -> tuple[bool, float]:
    """Whether it yields a header, and the share of rows that it gives the commonest width."""
    records = _filled_records(sample, delimiter)
    widths = Counter(len(record.cells) for record in records if len(record.cells) > 1)
    if not widths:
        return False, 0
    return _header(records, hints) is not None, max(widths.values()) / len(records)


def _header(records: Sequence[Record], hints: Sequence[str]) -> Record | None:
    header = named_header(records, hints) if records else None
    return header if header and len(header.cells) > 1 else None


def _filled_records(sample: Sequence[str], delimiter: str) -> list[Record]:
    return [record for record in _records(sample, delimiter) if not is_blank(record.cells)]


def _records(
    lines: Iterable[str], delimiter: str, spaced: bool = False, first_number: int = 1
) -> Iterator[Record]:
    """Strict CSV. Where that fails, the quote was a stray one: its line is a row of its own."""
    csv.field_size_limit(MAX_LINE_LENGTH)
    source = iter(lines)
    pending: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while (line := pending.popleft() if pending else next(source, None)) is not None:
            taken.append(line)
            yield line

    number = first_number
    while True:
        try:
            for cells in csv.reader(
                feed(), delimiter=delimiter, skipinitialspace=spaced, strict=True
            ):
                yield Record(number, cells)
                number += len(taken)
                taken.clear()
            return
        except csv.Error:
            yield Record(number, _split_leniently(taken[0], delimiter))
            number += 1
            pending.extendleft(reversed(taken[1:]))
            taken.clear()


def _split_leniently(line: str, delimiter: str) -> list[str]:
    """A cell is quoted if it opens with a quote and one closes it; other quotes are text."""
    end = re.escape(delimiter)
    cell = re.compile(rf'(?:"((?:[^"]|"")*+)" *|([^{end}]*)){end}')
    return [
        match[2] if match[1] is None else match[1].replace('""', '"')
        for match in cell.finditer(line.removesuffix("\n") + delimiter)
    ]
