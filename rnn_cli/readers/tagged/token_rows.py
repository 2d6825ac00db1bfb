"""Read a table with one token and its tag per row, as in CoNLL data saved as CSV."""

import logging
from dataclasses import replace
from itertools import pairwise

from rnn_cli.config.schema import DataConfig
from rnn_cli.errors import RnnError, format_list, set_option, shorten
from rnn_cli.readers.names import requested_columns
from rnn_cli.readers.table import SAMPLE_ROWS, Row, Table, cell_text, is_blank, name_key
from rnn_cli.readers.tagged.schemes import (
    NO_VALUE,
    OUTSIDE,
    are_span_tags,
    have_prefixes,
    outer_entities,
)
from rnn_cli.readers.tagged.tags import are_tokens

log = logging.getLogger(__name__)

TOKEN_NAMES = ("word", "words", "token", "tokens", "form", "text", "char")
SENTENCE_NAMES = ("sentence#", "sentenceid", "sentence", "sentid", "sentenceidx", "docid", "id")
MOSTLY = 0.9  # of a column's cells; a few odd ones do not change what it is


def as_sentences(table: Table, settings: DataConfig) -> Table:
    """Regroup a table of one token per row into one sentence per row. Leave other tables alone.

    An empty row or a new id ends a sentence.
    """
    rows = list(table.rows)
    sample = [row for row in rows[:SAMPLE_ROWS] if not is_blank(row.cells.values())]
    cells = {
        column: [cell_text(row.cells.get(column)).strip() for row in sample]
        for column in table.columns
    }
    tags = [
        column for column in table.columns if "O" in cells[column] and are_span_tags(cells[column])
    ]
    by_key = {name_key(column): column for column in table.columns if column not in tags}
    token = next(
        (by_key[name] for name in TOKEN_NAMES if name in by_key), next(iter(by_key.values()), None)
    )
    if tags and settings.text:
        token = requested_columns(table, settings.text, "text")[0]
    if not (tags and token) or not are_tokens(cells[token]):
        return table
    tag = (
        requested_columns(table, settings.label, "label")[0]
        if settings.label
        else outer_entities({column: cells[column] for column in tags})
    )
    has_prefixes = have_prefixes(cells[tag])
    ids = (by_key[name] for name in SENTENCE_NAMES if name in by_key)
    sentence = next((column for column in ids if not _numbers_the_rows(cells[column])), None)

    sentences: list[Row] = []
    current_id = ""
    has_ended = True
    for row in rows:
        if is_blank(row.cells.values()):
            has_ended = has_ended or not sentence
            continue
        row_tag = cell_text(row.cells.get(tag)).strip()
        if not row_tag or (
            has_prefixes and not (row_tag in (*OUTSIDE, *NO_VALUE) or have_prefixes([row_tag]))
        ):
            raise RnnError(
                f"{table.name}, row {row.number}: expected a tag such as B-PER or O under "
                f"{tag!r}; found {shorten(row_tag)!r}."
            )
        row_id = cell_text(row.cells.get(sentence)).strip() if sentence else ""
        if has_ended or row_id not in ("", current_id):
            sentences.append(Row(row.number, {"tokens": [], "tags": []}))
        has_ended = False
        current_id = row_id or current_id
        sentences[-1].cells["tokens"].append(cell_text(row.cells.get(token)) or " ")
        sentences[-1].cells["tags"].append(row_tag)
    if len(sentences) == 1 and not has_prefixes:  # words and their classes, one of them "O"
        return table
    if len(sentences) == 1:
        raise RnnError(
            f"{table.name} has a token and its tag in each row, but nothing separates the "
            "sentences. Put an empty row after each, or number them in a column called "
            "sentence_id."
        )
    log.info("%s: a token from %r and its tag from %r in each row.", table.name, token, tag)
    if others := [column for column in tags if column != tag]:
        option = set_option("data.label", others[0])
        log.warning(
            "%s: %s has tags too, which go unused. To train on those: %s",
            table.name,
            format_list(others),
            option,
        )
    return replace(table, columns=["tokens", "tags"], rows=sentences, has_generated_columns=True)


def _numbers_the_rows(ids: list[str]) -> bool:
    """Return whether the ids change on nearly every row, and so cannot name sentences."""
    return sum(first != second for first, second in pairwise(ids)) >= MOSTLY * (len(ids) - 1)
