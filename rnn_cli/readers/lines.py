"""Formats with a text on each line: bare, after its label, or with fastText's marks."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from rnn_cli.readers.table import Row, Table

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_LEADING_LABELS = re.compile(r"""\s*(?:"?__label__[^\s,;"]+"?[ \t]*[,;]?[ \t]*)++""")
_OPENING_WORDS = {
    *("the", "a", "an", "i", "it", "this", "my", "we", "you", "is", "can", "do", "please"),
    *("what", "how", "why", "who", "where", "when"),
}


def is_fasttext(filled: Sequence[str]) -> bool:
    marked = sum(bool(FASTTEXT_LABEL.search(line)) for line in filled if "__label__" in line)
    return bool(filled and (2 * marked >= len(filled) or _LEADING_LABELS.match(filled[0])))


def has_labels_first(filled: Sequence[str]) -> bool:
    """A few first words open all lines, and they are not the words that open sentences."""
    splits = [line.split(None, 1) for line in filled]
    firsts = {words[0].lower() for words in splits}
    return (
        0 < len(firsts) <= len(filled) / 3
        and sum(len(words) == 2 for words in splits) >= 0.95 * len(filled)
        and not firsts & _OPENING_WORDS
        and not any(re.search(r"[,;|][^\d\s]", first) for first in firsts)
    )


def line_table(name: str, kind: str, lines: Iterator[str], labelled: bool) -> Table:
    parsed = {"lines": _bare, "label_first": _label_first, "fasttext": _fasttext}[kind](lines)
    columns = ["text", "label"] if labelled and kind != "lines" else ["text"]
    rows = (Row(number, dict(zip(columns, cells, strict=False))) for number, *cells in parsed)
    return Table(name, columns, rows, is_made_up=True)


def _bare(lines: Iterator[str]) -> Iterator[tuple[Any, ...]]:
    return ((number, line.removesuffix("\n")) for number, line in enumerate(lines, 1))


def _label_first(lines: Iterator[str]) -> Iterator[tuple[Any, ...]]:
    for number, line in enumerate(lines, 1):
        label, text, *_ = [*line.strip().split(None, 1), "", ""]
        yield number, text, label


def _fasttext(lines: Iterator[str]) -> Iterator[tuple[Any, ...]]:
    for number, record in _with_quoted_breaks(lines):
        leading = _LEADING_LABELS.match(record)
        if leading and (leading[0].rstrip().endswith((",", ";")) or "\n" in record):
            labels = re.findall(r'__label__([^\s,;"]+)', leading[0])
            text = record[leading.end() :]
            if len(text) > 1 and text[0] == text[-1] == '"':  # as a CSV writer quotes it
                text = text[1:-1].replace('""', '"')
        else:
            labels = FASTTEXT_LABEL.findall(record)
            text = FASTTEXT_LABEL.sub("", record)
        yield number, text.strip(), labels if len(labels) > 1 else "".join(labels)


def _with_quoted_breaks(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    """A text that opens with a quote goes on until it closes, or until the next label."""
    held: list[str] = []
    first = 0
    for number, line in enumerate(lines, 1):
        leading = _LEADING_LABELS.match(line)
        if held and leading:
            yield from enumerate(map(str.strip, held), first)
            held = []
        if held:
            held.append(line)
            if line.count('"') % 2:
                yield first, "".join(held).strip()
                held = []
        elif leading and line[leading.end() :].startswith('"') and line.count('"') % 2:
            first = number
            held = [line]
        else:
            yield number, line.strip()
    yield from enumerate(map(str.strip, held), first)
