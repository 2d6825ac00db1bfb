"""A table whose rows have spans: which columns hold them, and the rows as `Examples`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Dataset, Examples, Origin, OtherColumns
from rnn_cli.data.spans import MARKUP, NO_LABEL, Spans, unmarked
from rnn_cli.data.targets import Classes, ColumnSchema, Entities
from rnn_cli.errors import RnnError, listing
from rnn_cli.readers import annotation_tools
from rnn_cli.readers.columns import LABEL_NAMES, asked_columns, name_key, text_columns
from rnn_cli.readers.label_cells import unprinted
from rnn_cli.readers.left_out import LeftOut
from rnn_cli.readers.table import SAMPLE_ROWS, UNANNOTATED, UNNAMED, Row, Table, Unusable, cell_text
from rnn_cli.readers.tagged import cells as span_cells
from rnn_cli.readers.tagged.cells import BadSpanError
from rnn_cli.readers.tagged.tags import are_prefixed, joined, spans_of_tags, with_bare_tags_joined

log = logging.getLogger(__name__)

TOKEN_NAMES = ("tokens", "words", "token", "chars")
SPAN_NAMES = ("entities", "spans")
TAG_NAMES = ("nertags", "ner", "slots", "slottags", "tags", "labels", "upos", "postags")
INTENT_NAMES = ("intent", "意图", *LABEL_NAMES)
# Published sets have a few such rows. More than this share of them is a misreading.
MOST_FAULTY = 0.01
FAULTY = Unusable.because("whose spans overlap or miss their text")
NOT_FILLED_IN = Unusable.because(f"not filled in; write {NO_LABEL} for a text that has no entity")


@dataclass(frozen=True)
class SpanColumns:
    kind: Literal["cell", "tags", "in the text"]  # where the spans are
    spans: str
    tokens: str | None = None


class Tagged(NamedTuple):
    text: str
    spans: Spans
    intent: str | None = None


def span_columns(
    table: Table, rows: Sequence[Row], settings: DataConfig, task: str | None
) -> SpanColumns | None:
    """None if the table has no spans, or if its labels are asked to be something else."""
    if task not in (None, "tagging"):
        return None
    asked = [] if table.is_made_up else asked_columns(table, settings.label, "label")
    own = [
        c
        for c in table.columns
        if not c.startswith(("predicted_", "new_predicted_")) and c != "suggested"
    ]
    for candidates in [asked, own] if asked and task else [asked or own]:
        if found := _columns_among(table, rows, candidates, task is not None):
            return found
    if len(table.columns) == 1 or task:
        sample = rows[:SAMPLE_ROWS]
        for column in own:
            marked = sum(bool(MARKUP.search(cell_text(row.cells.get(column)))) for row in sample)
            if marked > (0 if task else len(sample) / 5):
                return SpanColumns("in the text", column)
    if task:
        raise RnnError(
            f"{table.name}: found no spans in {listing(table.columns, 20)}. Expected offsets, "
            "tokens with tags, or [marked](type) texts. For texts without labels, use "
            "`rnn predict`."
        )
    return None


def _columns_among(
    table: Table, rows: Sequence[Row], candidates: list[str], is_asked: bool
) -> SpanColumns | None:
    def filled(column: str) -> list[Any]:
        values = (row.cells.get(column) for row in rows)
        return [
            _parsed(value)
            for _, value in zip(range(SAMPLE_ROWS), filter(None, values), strict=False)
        ]

    values = {column: filled(column) for column in candidates}
    for column in candidates:
        if any(map(span_cells.has_offsets, values[column])):
            return SpanColumns("cell", column)
    tokens = next(
        (c for c in table.columns if name_key(c) in TOKEN_NAMES and _are_lists(filled(c))), None
    )
    by_name = sorted(candidates, key=lambda c: (*TAG_NAMES, name_key(c)).index(name_key(c)))
    for column in by_name:
        lists = [tags.split() if isinstance(tags, str) else tags for tags in values[column]]
        if column == tokens or not _are_lists(lists):
            continue
        is_prefixed = are_prefixed(str(tag) for tags in lists for tag in tags)
        per_token = tokens and all(
            len(_as_list(row.cells.get(tokens))) == len(_as_list(row.cells.get(column)))
            for row in rows[:20]
        )
        several = any(len(tags) > 1 for tags in lists)
        has_outside = any(tag == "O" for tags in lists for tag in tags)
        is_made_up = table.is_made_up and column == "tags"
        if (per_token and several) or (is_prefixed and several and has_outside) or is_made_up:
            return SpanColumns("tags", column, tokens)
    named = [
        c
        for c in candidates
        if name_key(c) in SPAN_NAMES or (c == "label" and "suggested" in table.columns)
    ]
    has_marks = [c for c in named if any(MARKUP.search(cell_text(value)) for value in values[c])]
    if found := has_marks or (named if is_asked else []):
        return SpanColumns("cell", found[0])
    return None


def tagged_dataset(
    table: Table,
    rows: list[Row],
    columns: SpanColumns,
    settings: DataConfig,
    schema: ColumnSchema,
    left_out: LeftOut,
) -> Dataset:
    text_column = _text_column(table, rows, columns, settings, schema)
    intent_column = _intent_column(table, columns, settings)
    is_prodigy = "answer" in table.columns and columns.spans == "spans"
    if not table.is_made_up:
        also = f", intents from {intent_column!r}" if intent_column else ""
        log.info(
            "%s: texts from %r, spans from %r%s.", table.name, text_column, columns.spans, also
        )
    kept: list[tuple[Row, Tagged]] = []
    faults: list[str] = []
    for row in rows:
        objection = annotation_tools.prodigy_objection(row) if is_prodigy else None
        try:
            found = (
                objection if objection is not None else _tagged(table, row, text_column, columns)
            )
        except BadSpanError as error:
            faults.append(f"{row.file or table.name}, row {row.number}: {error}.")
            if len(faults) > MOST_FAULTY * len(rows):
                raise RnnError(faults[0]) from None
            found = FAULTY
        if isinstance(found, Unusable):
            left_out.add(found.reason, row)
        else:
            kept.append((row, found._replace(intent=found.intent or _intent(row, intent_column))))
    if faults:
        log.warning("%s", faults[0])
    if any(found.intent for _, found in kept):
        for row, found in kept:
            if not found.intent:
                left_out.add("without an intent", row)
        kept = [(row, found) for row, found in kept if found.intent]
    left_out.report(len(kept))

    texts = [found.text for _, found in kept]
    spans = [found.spans for _, found in kept]
    if columns.tokens:
        spans = with_bare_tags_joined(texts, spans)
    intents = Classes([(found.intent,) if found.intent else () for _, found in kept])
    origins = [Origin(row.file or table.name, row.number) for row, _ in kept]
    examples = Examples.of(texts, Entities(spans, intents)).with_info("origin", origins)
    used = (text_column, columns.spans, intent_column, "text" if table.is_made_up else None)
    is_named = not (table.is_made_up or UNNAMED.fullmatch(text_column) or columns.tokens)
    return Dataset(
        table.name,
        examples,
        columns=(text_column, columns.spans) if is_named else (),
        other_columns=OtherColumns(unused=[c for c in table.columns if c not in used]),
        left_out=left_out.count,
    )


def _text_column(
    table: Table, rows: list[Row], columns: SpanColumns, settings: DataConfig, schema: ColumnSchema
) -> str:
    if columns.kind == "in the text":
        return columns.spans
    if columns.tokens:
        return columns.tokens
    known = next(iter(schema.columns), None)
    first, *others = text_columns(table, rows[:SAMPLE_ROWS], settings.text, known, [columns.spans])
    if others:
        raise RnnError(f"{table.name}: spans lie in one text, so data.text must name one column.")
    return first


def _intent_column(table: Table, columns: SpanColumns, settings: DataConfig) -> str | None:
    asked = [] if table.is_made_up else asked_columns(table, settings.label, "label")
    by_key = {name_key(column): column for column in table.columns if column != columns.spans}
    usual = [by_key[name] for name in INTENT_NAMES if name in by_key and name not in TAG_NAMES]
    return next((column for column in (*asked, *usual) if column != columns.spans), None)


def _intent(row: Row, column: str | None) -> str | None:
    cell = row.cells.get(column) if column else None
    names = cell if isinstance(cell, list) else [cell]
    return "#".join(filter(None, (cell_text(name).strip() for name in names))) or None


def _tagged(table: Table, row: Row, text_column: str, columns: SpanColumns) -> Tagged | Unusable:
    cell = row.cells.get(columns.spans)
    for value in (cell, row.cells.get(text_column)):
        if isinstance(value, Unusable):
            return value
    if columns.kind == "in the text":
        text, spans = unmarked(cell_text(cell).strip())
        return Tagged(text, span_cells.tidied(text, spans))
    if columns.kind == "tags":
        return _from_tags(row.cells.get(text_column), cell, bool(columns.tokens))
    text = cell_text(row.cells.get(text_column))
    cell = _parsed(cell)
    if cell is None or cell == "":
        if annotation_tools.is_pick_file(table.columns):
            return NOT_FILLED_IN
        is_unannotated = "annotation_id" in table.columns and row.cells.get("annotation_id") is None
        return UNANNOTATED if is_unannotated else Tagged(text, ())
    if not isinstance(cell, str):
        intent = cell.get("label") if isinstance(cell, dict) and "entities" in cell else None
        return Tagged(text, span_cells.offset_spans(text, cell), intent)
    if cell.lower() in (NO_LABEL, "none"):
        return Tagged(text, ())
    return Tagged(text, *span_cells.markup_spans(text, cell))


def _from_tags(words: Any, cell: Any, is_token_list: bool) -> Tagged | Unusable:
    tags = _as_list(cell)
    tokens = (
        [cell_text(token) for token in _as_list(words)]
        if is_token_list
        else cell_text(words).split()
    )
    if not is_token_list and len(tokens) != len(tags) == len(characters := "".join(tokens)):
        tokens = list(characters)
    if tokens and not tags:
        return UNANNOTATED
    if len(tokens) != len(tags):
        raise BadSpanError(f"it has {len(tokens):,} tokens but {len(tags):,} tags")
    if not all(isinstance(tag, str) for tag in tags):
        raise BadSpanError(
            "its tags are numbers, with no names for them. Save the data as Parquet, which keeps "
            "Hugging Face's names, or write tags such as B-PER"
        )
    text, starts = joined(tokens)
    return Tagged(text, span_cells.tidied(text, spans_of_tags(tokens, starts, tags)))


def _parsed(cell: Any) -> Any:
    """A list or an object that was printed into a cell is one again."""
    return unprinted(cell.strip()) if isinstance(cell, str) and cell.lstrip()[:1] in "[{" else cell


def _as_list(cell: Any) -> list[Any]:
    cell = _parsed(cell)
    return cell if isinstance(cell, list) else cell_text(cell).split()


def _are_lists(values: list[Any]) -> bool:
    return bool(values) and all(
        isinstance(value, list) and not any(isinstance(item, list | dict) for item in value)
        for value in values
    )
