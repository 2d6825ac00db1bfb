"""Find the columns that hold a table's spans."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.spans import MARKUP
from rnn_cli.errors import RnnError, format_list
from rnn_cli.readers.names import TEXT_NAMES, TOKEN_NAMES, requested_columns
from rnn_cli.readers.table import SAMPLE_ROWS, Row, Table, cell_text, name_key, parse_printed
from rnn_cli.readers.tagged import cells as span_cells
from rnn_cli.readers.tagged.schemes import are_span_tags

SPAN_NAMES = ("entities", "spans")
TAG_NAMES = ("nertags", "ner", "slots", "slottags", "tags", "labels", "upos", "postags")


@dataclass(frozen=True)
class SpanColumns:
    kind: Literal["cell", "tags", "in the text"]  # where the spans are
    spans: str
    tokens: str | None = None
    has_own_text: bool = False  # beside those


def span_columns(table: Table, settings: DataConfig, label_kind: str | None) -> SpanColumns | None:
    """Find a table's span columns. Return None if it has none, or if another task is set."""
    if label_kind not in (None, "spans"):
        return None
    rows = list(table.rows)
    is_required = label_kind is not None
    requested = (
        [] if table.has_generated_columns else requested_columns(table, settings.label, "label")
    )
    columns = [
        c
        for c in table.columns
        if not c.startswith(("predicted_", "new_predicted_", "data.")) and c != "suggested"
    ]
    for candidates in [requested, columns] if requested and is_required else [requested or columns]:
        if spans := _columns_among(table, rows, candidates, is_required):
            return spans
    if len(table.columns) == 1 or is_required:
        sample = rows[:SAMPLE_ROWS]
        for column in columns:
            marked = sum(bool(MARKUP.search(cell_text(row.cells.get(column)))) for row in sample)
            if marked > (0 if is_required else len(sample) / 5):
                return SpanColumns("in the text", column)
    if is_required:
        raise RnnError(
            f"{table.name}: found no spans in {format_list(table.columns, 20)}. Expected offsets, "
            "tokens with tags, or [marked](type) texts. For texts without labels, use "
            "`rnn predict`."
        )
    return None


def _columns_among(
    table: Table, rows: Sequence[Row], candidates: list[str], is_required: bool
) -> SpanColumns | None:
    """Find the candidate column that holds offsets, tags per token or markup, or return None."""

    def filled(column: str) -> list[Any]:
        values = (row.cells.get(column) for row in rows)
        return list(map(parse_printed, islice(filter(None, values), SAMPLE_ROWS)))

    values = {column: filled(column) for column in candidates}
    tokens = next(
        (c for c in table.columns if name_key(c) in TOKEN_NAMES and _are_lists(filled(c))), None
    )
    for column in candidates:
        if any(map(span_cells.has_offsets, values[column])):
            has_text = any(name_key(c) in TEXT_NAMES for c in table.columns)
            return SpanColumns("cell", column, tokens, has_text)

    by_name = sorted(candidates, key=lambda c: (*TAG_NAMES, name_key(c)).index(name_key(c)))
    for column in by_name:
        lists = [as_list(tags) if isinstance(tags, str) else tags for tags in values[column]]
        if column == tokens or not _are_lists(lists):
            continue
        are_tags = are_span_tags([str(tag) for tags in lists for tag in tags])
        per_token = tokens and all(
            len(as_list(row.cells.get(tokens))) == len(as_list(row.cells.get(column)))
            for row in rows[:20]
        )
        several = any(len(tags) > 1 for tags in lists)
        has_outside = any(tag == "O" for tags in lists for tag in tags)
        is_generated_tags = table.has_generated_columns and column == "tags"
        if (per_token and several) or (are_tags and several and has_outside) or is_generated_tags:
            return SpanColumns("tags", column, tokens)
    named = [
        c
        for c in candidates
        if name_key(c) in SPAN_NAMES or (c == "label" and "suggested" in table.columns)
    ]
    has_marks = [c for c in named if any(MARKUP.search(cell_text(value)) for value in values[c])]
    if matches := has_marks or (named if is_required else []):
        return SpanColumns("cell", matches[0])
    return None


def as_list(cell: Any) -> list[Any]:
    cell = parse_printed(cell)
    # Baidu's files have the character U+0002 between tokens.
    return cell if isinstance(cell, list) else cell_text(cell).replace("\x02", " ").split()


def _are_lists(values: list[Any]) -> bool:
    return bool(values) and all(
        isinstance(value, list) and not any(isinstance(item, list | dict) for item in value)
        for value in values
    )
