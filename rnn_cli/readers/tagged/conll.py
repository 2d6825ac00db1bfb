"""Read CoNLL and CoNLL-U: one token per line, and an empty line after each sentence."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any

from rnn_cli.errors import RnnError, format_list, pluralize, shorten
from rnn_cli.readers.names import LABEL_NAMES
from rnn_cli.readers.table import Row, Table, name_key
from rnn_cli.readers.tagged.schemes import (
    NO_VALUE,
    OUTSIDE,
    are_span_tags,
    have_prefixes,
    outer_entities,
)
from rnn_cli.readers.tagged.tags import are_tokens, join_tokens

log = logging.getLogger(__name__)

SAMPLE_LINES = 5_000
CONLLU_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
HEADINGS = ("word", "words", "token", "tokens", "form", "text", "char", "sentenceid", "id")
TAG_HEADINGS = ("tag", "tags", "label", "labels", "ner", "pos", "upos")
MOSTLY = 0.9
MAX_TITLE_LINES = 5
MAX_PER_SENTENCE = 200
SENTENCE_ENDS = (".", "!", "?", "。", "！", "？")


@dataclass(frozen=True)
class ConllLayout:
    width: int
    token: int  # the column
    tag: int
    layers: Sequence[int]  # the columns that mark spans
    has_prefixes: bool  # whether the tags are like B-PER
    has_word_positions: (
        bool  # whether each character is followed by its index in a word, as 北0 京1
    )

    @property
    def is_conllu(self) -> bool:
        return self.width == len(CONLLU_COLUMNS) and self.token == 1


def is_conll(opening: Sequence[str], labelled: bool) -> bool:
    """Return whether a file's first lines are CoNLL: no prose, and a blank line every few rows."""
    if not (layout := _find_layout(opening, None)):
        return False
    rows = [row for row in _rows(opening) if len(row) == layout.width]
    if layout.is_conllu:  # whose first column counts each sentence's words, under no header
        numbers = [int(row[0]) for row in rows if row[0].isdecimal()]
        is_counted = all(after in (before + 1, 1) for before, after in pairwise([0, *numbers]))
        return is_counted and rows[0][0][0].isdecimal() and are_tokens([row[1] for row in rows])
    columns = list(zip(*rows, strict=True))
    if not all(map(are_tokens, columns)):
        return False
    sentences = len(list(_sentences(enumerate(opening))))
    if layout.tag in layout.layers:
        has_header = name_key(rows[0][layout.token]) in HEADINGS and rows[0][layout.tag] != "O"
        is_lone_sentence = not has_header and "O" in columns[layout.tag]
        return is_lone_sentence or (sentences > 1 and len(rows) / sentences <= 100)
    is_regular = len(rows) >= 0.98 * len(_rows(opening))
    is_table = any(name_key(cell) in LABEL_NAMES[:5] for cell in rows[0])
    is_parted = sentences >= 5 and 3 <= len(rows) / sentences <= 100
    return labelled and is_regular and is_parted and not is_table


def conll_table(name: str, lines: Iterator[str], tag_column: Any, labelled: bool) -> Table:
    """Read CoNLL lines into a table with one sentence per row.

    `tag_column` is `data.label`: a number from 1, or one of CoNLL-U's names.
    """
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

    if labelled and (others := [index + 1 for index in layout.layers if index != layout.tag]):
        log.warning(
            "%s: column %s has tags too, which go unused. To train on those: --set data.label=%d",
            name,
            format_list(others),
            others[0],
        )
    if layout.has_word_positions:
        log.info(
            "%s: ignoring the digit after each character, which is its position in a word.", name
        )

    def rows() -> Iterator[Row]:
        numbered = _without_titles(name, enumerate(chain(sample, lines), 1), layout)
        sentences = _sentences(numbered)
        if len(sample) > MAX_PER_SENTENCE and len(list(_sentences(enumerate(sample)))) == 1:
            log.info("%s has no empty lines, so a sentence ends at each full stop.", name)
            sentences = _sentences(_with_breaks(name, numbered, layout))
        for first_line, sentence in sentences:
            pairs = [pair for line in sentence if (pair := _token_and_tag(name, *line, layout))]
            tokens = [token for token, _ in pairs]
            if tokens:
                tagged = {"tokens": tokens, "tags": [tag for _, tag in pairs]} if labelled else {}
                yield Row(first_line, {"text": join_tokens(tokens)[0], **tagged})

    columns = ["text", "tokens", "tags"] if labelled else ["text"]
    return Table(name, columns, rows(), has_generated_columns=True)


def _fields(line: str) -> list[str]:
    """Split a line at tabs or plain spaces, so that an ideographic space stays a token."""
    line = line.rstrip("\n")
    if "\t" in line.strip(" \t"):
        return [field.strip(" ") or " " for field in line.rstrip(" \t").split("\t")]
    return re.findall(r"[^ \t]+", line)


def _is_comment(line: str) -> bool:
    """Return whether a line is a comment, such as "# text = Hi", and no token, as in "# O"."""
    if not line.startswith("#"):
        return "-DOCSTART-" in line.upper()
    fields = _fields(line)
    if len(fields) < 2 or " " in fields[0] or "=" in fields:
        return True
    return not ("\t" in line or len(fields) == 2 or fields[-1] == "O" or have_prefixes(fields[-1:]))


def _rows(lines: Iterable[str]) -> list[list[str]]:
    return [fields for line in lines if not _is_comment(line) and (fields := _fields(line))]


def _sentences(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, list[tuple[int, str]]]]:
    """Group lines into sentences, each with the number of its first line."""
    sentence: list[tuple[int, str]] = []
    for number, line in chain(lines, [(0, "")]):
        if line.strip(" \t\n"):
            if not _is_comment(line):
                sentence.append((number, line))
        elif sentence:
            yield sentence[0][0], sentence
            sentence = []


def _with_breaks(
    name: str, lines: Iterable[tuple[int, str]], layout: ConllLayout
) -> Iterator[tuple[int, str]]:
    """Insert an empty line after each full stop, for a file that has no sentence breaks."""
    length = 0
    for number, line in lines:
        yield number, line
        fields = _fields(line)
        is_end = len(fields) == layout.width and fields[layout.token] in SENTENCE_ENDS
        length = 0 if is_end or not fields else length + 1
        if is_end and not (layout.has_prefixes and fields[layout.tag] not in OUTSIDE):
            yield number, ""
        if length > 2 * MAX_PER_SENTENCE:
            raise RnnError(
                f"{name}, line {number}: nothing shows where a sentence ends. Put an empty line "
                "after each."
            )


def _find_layout(lines: Sequence[str], tag: int | None) -> ConllLayout | None:
    """Infer the number of columns, and which hold the token and the tag, or return None."""
    rows = _rows(lines)
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    if width < 2 or count < MOSTLY * len(rows) - MAX_TITLE_LINES or (tag or 0) >= width:
        return None
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    is_counter = all(re.fullmatch(r"\d+(?:[-.]\d+)?", cell) for cell in columns[0][1:])
    first = 1 if is_counter and width > 2 else 0
    layers = {n: columns[n] for n in range(first, width) if are_span_tags(columns[n])}
    if tag is None and layers:
        tag = outer_entities(layers)
    elif tag is None and first and width == len(CONLLU_COLUMNS):
        tag = CONLLU_COLUMNS.index("upos")
    elif tag is None:
        tag = min((width - 1, first), key=lambda index: len(set(columns[index])))
    token = first + 1 if tag == first else first
    with_position = sum(bool(re.fullmatch(r"[\u3400-\u9fff]\d+", cell)) for cell in columns[token])
    has_word_positions = with_position > count / 2 and all(
        cell[1:].isdecimal() for cell in columns[token][1:]
    )
    return ConllLayout(
        width, token, tag, list(layers), have_prefixes(columns[tag]), has_word_positions
    )


def _column_number(name: str, setting: Any) -> int | None:
    """Convert `data.label`, a number from 1 or a CoNLL-U name, to a column index."""
    if setting is None:
        return None
    if str(setting).lower() in CONLLU_COLUMNS:
        return CONLLU_COLUMNS.index(str(setting).lower())
    if not str(setting).isdecimal() or not int(setting):
        raise RnnError(
            f"{name} has no header, so data.label must be the number of the tags' column."
        )
    return int(setting) - 1


def _is_title(fields: list[str], layout: ConllLayout) -> bool:
    """Return whether a line is a title or a header, and not a token with its tag."""
    if len(fields) != layout.width:
        return True
    tag = fields[layout.tag]
    is_heading = name_key(fields[layout.token]) in HEADINGS and name_key(tag) in TAG_HEADINGS
    return is_heading or (
        layout.has_prefixes and not (tag in (*OUTSIDE, *NO_VALUE) or have_prefixes([tag]))
    )


def _without_titles(
    name: str, lines: Iterator[tuple[int, str]], layout: ConllLayout
) -> Iterator[tuple[int, str]]:
    """Skip the few title or header lines above the first token."""
    skipped = 0
    for number, line in lines:
        fields = _fields(line)
        if not _is_title(fields, layout) or skipped == MAX_TITLE_LINES:
            if skipped:
                log.info("%s: skipped %s above the tokens.", name, pluralize(skipped, "line"))
            return chain([(number, line)], lines)
        skipped += bool(fields) and not _is_comment(line)
    return iter(())


def _token_and_tag(
    name: str, number: int, line: str, layout: ConllLayout
) -> tuple[str, str] | None:
    """Parse a line into (token, tag), or None for a comment or a CoNLL-U multiword range."""
    if layout.is_conllu and line.startswith("#"):
        return None  # such as "# newpar", which elsewhere would be a token and its tag
    fields = _fields(line)
    bare = line.rstrip("\n")
    token_is_a_space = bare[0] in " \t" if layout.token == 0 else bare[-1] in " \t"
    if len(fields) == layout.width - 1 and token_is_a_space:
        fields.insert(layout.token, " ")
    if _is_title(fields, layout):
        if line.startswith("#") and len(fields) != layout.width:
            return None  # a comment with tabs in it
        example = "a tag such as B-PER or O" if layout.has_prefixes else "a tag"
        raise RnnError(
            f"{name}, line {number}: expected {layout.width} columns, with {example} in column "
            f"{layout.tag + 1}; found {shorten(bare)!r}."
        )
    if layout.is_conllu and not fields[0].isdecimal():
        return None  # a contraction whose words follow, or an empty node
    return fields[layout.token][: 1 if layout.has_word_positions else None], fields[layout.tag]
