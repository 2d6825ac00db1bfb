"""A table with a token and its tag in each row, as a spreadsheet or Kaggle has CoNLL data."""

import logging
from dataclasses import replace

from rnn_cli.errors import RnnError
from rnn_cli.readers.columns import name_key
from rnn_cli.readers.table import SAMPLE_ROWS, Row, Table, cell_text, is_blank
from rnn_cli.readers.tagged.tags import are_prefixed, is_outside

log = logging.getLogger(__name__)

TOKEN_NAMES = ("word", "words", "token", "tokens", "form", "text", "char")
SENTENCE_NAMES = ("sentence#", "sentenceid", "sentence", "sentid", "sentenceidx", "docid", "id")


def as_sentences(table: Table, rows: list[Row]) -> tuple[Table, list[Row]]:
    """Any other table comes back as it is. An empty row or a new id ends a sentence."""
    sample = [row for row in rows[:SAMPLE_ROWS] if not is_blank(row.cells.values())]

    def cells(column: str) -> list[str]:
        return [cell_text(row.cells.get(column)).strip() for row in sample]

    tags = [c for c in table.columns if are_prefixed(cells(c)) and any(map(is_outside, cells(c)))]
    by_key = {name_key(column): column for column in table.columns if column not in tags}
    token = next(
        (by_key[name] for name in TOKEN_NAMES if name in by_key), next(iter(by_key.values()), None)
    )
    if not (tags and token) or any(" " in cell for cell in cells(token)):
        return table, rows
    sentence = next((by_key[name] for name in SENTENCE_NAMES if name in by_key), None)
    if sentence and len(set(cells(sentence))) == len(sample):
        sentence = None  # it numbers the rows

    sentences: list[Row] = []
    current_id = ""
    has_ended = True
    for row in rows:
        if is_blank(row.cells.values()):
            has_ended = has_ended or not sentence
            continue
        own_id = cell_text(row.cells.get(sentence)).strip() if sentence else ""
        if has_ended or own_id not in ("", current_id):
            sentences.append(Row(row.number, {"tokens": [], "tags": []}))
        has_ended = False
        current_id = own_id or current_id
        sentences[-1].cells["tokens"].append(cell_text(row.cells.get(token)) or " ")
        sentences[-1].cells["tags"].append(cell_text(row.cells.get(tags[-1])).strip())
    if len(sentences) == 1:
        raise RnnError(
            f"{table.name} has a token and its tag in each row, but nothing parts the sentences. "
            "Put an empty row after each, or number them in a column called sentence_id."
        )
    log.info("%s: a token from %r and its tag from %r in each row.", table.name, token, tags[-1])
    return replace(table, columns=["tokens", "tags"], is_made_up=True), sentences
