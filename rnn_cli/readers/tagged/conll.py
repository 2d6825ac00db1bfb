"""A token on each line, in columns, and an empty line after each sentence. CoNLL-U is one kind."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from rnn_cli.errors import RnnError, counted, shorten
from rnn_cli.readers.table import Row, Table
from rnn_cli.readers.tagged.tags import are_prefixed, is_outside, joined

log = logging.getLogger(__name__)

SAMPLE_LINES = 5_000
CONLLU_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
MOSTLY = 0.9
MOST_TITLE_LINES = 5


@dataclass(frozen=True)
class Layout:
    width: int
    token: int  # the column
    tag: int
    is_prefixed: bool

    @property
    def is_conllu(self) -> bool:
        return self.width == len(CONLLU_COLUMNS) and self.token == 1


def is_conll(opening: Sequence[str], labelled: bool) -> bool:
    """Tags without prefixes look like any classes, so only sentences of single words tell."""
    layout = _find_layout(opening, None)
    rows = _rows(opening)
    if layout is None or any(
        " " in row[layout.token].strip()
        for row in rows[1:]
        if layout.token < len(row) == layout.width and not layout.is_conllu
    ):
        return False
    if layout.is_prefixed or layout.is_conllu:
        return True
    lengths = [len(lines) for _, lines in _sentences(enumerate(opening))]
    is_regular = sum(len(row) == layout.width for row in rows) >= 0.98 * len(rows)
    # Empty rows in a table of words and their classes would not come after every few.
    return labelled and is_regular and len(lengths) >= 5 and 3 <= len(rows) / len(lengths) <= 100


def conll_table(name: str, lines: Iterator[str], tag_column: Any, labelled: bool) -> Table:
    """`tag_column` is `data.label`: a number from 1, or one of CoNLL-U's names."""
    sample = list(islice(lines, SAMPLE_LINES))
    if not (layout := _find_layout(sample, _column_number(name, tag_column))):
        raise RnnError(
            f"{name}: expected a token and its tag on each line, with a space or a tab between."
        )
    if labelled:
        log.info(
            "%s: tokens from column %d, tags from column %d.",
            name,
            layout.token + 1,
            layout.tag + 1,
        )

    def rows() -> Iterator[Row]:
        numbered = _without_titles(name, enumerate(chain(sample, lines), 1), layout)
        for first_line, sentence in _sentences(numbered):
            pairs = [pair for line in sentence if (pair := _token_and_tag(name, *line, layout))]
            tokens = [token for token, _ in pairs]
            if tokens:
                tagged = {"tokens": tokens, "tags": [tag for _, tag in pairs]} if labelled else {}
                yield Row(first_line, {"text": joined(tokens)[0], **tagged})

    columns = ["text", "tokens", "tags"] if labelled else ["text"]
    return Table(name, columns, rows(), is_made_up=True)


def _fields(line: str) -> list[str]:
    """Only a tab or a plain space parts them, so an ideographic space is a token like any other."""
    line = line.rstrip("\n")
    if "\t" in line.strip(" \t"):
        return [field.strip(" ") or " " for field in line.rstrip(" \t").split("\t")]
    return re.findall(r"[^ \t]+", line)


def _is_remark(line: str) -> bool:
    is_comment = line.startswith("#") and "\t" not in line and not _looks_like_a_token(line)
    return is_comment or "-DOCSTART-" in line.upper()


def _looks_like_a_token(line: str) -> bool:
    """As "# O" and "#1 B-RANK" do, and "# text = Hello" does not."""
    fields = _fields(line)
    return (
        "=" not in fields
        and len(fields) > 1
        and (len(fields) == 2 or is_outside(fields[-1]) or are_prefixed(fields[-1:]))
    )


def _rows(lines: Iterable[str]) -> list[list[str]]:
    return [fields for line in lines if not _is_remark(line) and (fields := _fields(line))]


def _sentences(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, list[tuple[int, str]]]]:
    """Each with the number of its first line."""
    sentence: list[tuple[int, str]] = []
    for number, line in chain(lines, [(0, "")]):
        if line.strip(" \t\n"):
            if not _is_remark(line):
                sentence.append((number, line))
        elif sentence:
            yield sentence[0][0], sentence
            sentence = []


def _find_layout(lines: Sequence[str], tag: int | None) -> Layout | None:
    rows = _rows(lines)
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    if width < 2 or count < MOSTLY * len(rows) - MOST_TITLE_LINES or (tag or 0) >= width:
        return None
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    is_counter = all(re.fullmatch(r"\d+(?:[-.]\d+)?", cell) for cell in columns[0][1:])
    first = 1 if is_counter and width > 2 else 0
    prefixed = [place for place in range(first, width) if _is_tag_column(columns[place])]
    if tag is None and prefixed:
        # Of several, the last. GermEval's is for nested spans, and has next to none.
        inside = {place: sum(not is_outside(cell) for cell in columns[place]) for place in prefixed}
        tag = [place for place in prefixed if 10 * inside[place] >= max(inside.values())][-1]
    elif tag is None and first and width == len(CONLLU_COLUMNS):
        tag = CONLLU_COLUMNS.index("upos")
    elif tag is None:
        tag = min((width - 1, first), key=lambda place: len(set(columns[place])))
    token = first + 1 if tag == first else first
    return Layout(width, token, tag, tag in prefixed)


def _is_tag_column(cells: Sequence[str]) -> bool:
    fitting = [cell for cell in cells if is_outside(cell) or are_prefixed([cell])]
    return (
        len(fitting) >= MOSTLY * len(cells) - 1
        and are_prefixed(fitting)
        and any(cell[0] in "BISbis" for cell in fitting)
    )


def _column_number(name: str, asked: Any) -> int | None:
    if asked is None:
        return None
    if str(asked).lower() in CONLLU_COLUMNS:
        return CONLLU_COLUMNS.index(str(asked).lower())
    if not str(asked).isdecimal() or not int(asked):
        raise RnnError(
            f"{name} has no header, so data.label must be the number of the tags' column."
        )
    return int(asked) - 1


def _fits(fields: list[str], layout: Layout) -> bool:
    if len(fields) != layout.width:
        return False
    tag = fields[layout.tag]
    return not layout.is_prefixed or is_outside(tag) or are_prefixed([tag])


def _without_titles(
    name: str, lines: Iterator[tuple[int, str]], layout: Layout
) -> Iterator[tuple[int, str]]:
    skipped = 0
    for number, line in lines:
        fields = _fields(line)
        if _fits(fields, layout) or skipped == MOST_TITLE_LINES:
            if skipped:
                log.info("%s: skipped %s above the tokens.", name, counted(skipped, "line"))
            return chain([(number, line)], lines)
        skipped += bool(fields) and not _is_remark(line)
    return iter(())


def _token_and_tag(name: str, number: int, line: str, layout: Layout) -> tuple[str, str] | None:
    if layout.is_conllu and line.startswith("#"):
        return None  # such as "# newpar", which elsewhere would be a token and its tag
    fields = _fields(line)
    bare = line.rstrip("\n")
    token_is_a_space = bare[0] in " \t" if layout.token == 0 else bare[-1] in " \t"
    if len(fields) == layout.width - 1 and token_is_a_space:
        fields.insert(layout.token, " ")
    if not _fits(fields, layout):
        example = "a tag such as B-PER or O" if layout.is_prefixed else "a tag"
        raise RnnError(
            f"{name}, line {number}: expected {layout.width} columns, with {example} in column "
            f"{layout.tag + 1}; found {shorten(bare)!r}."
        )
    if layout.is_conllu and not fields[0].isdecimal():
        return None  # a contraction whose words follow, or an empty node
    return fields[layout.token], fields[layout.tag]
