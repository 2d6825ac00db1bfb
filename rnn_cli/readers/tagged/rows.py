"""The rows of a table that has spans, as `Examples`."""

import logging
from collections import Counter, defaultdict
from itertools import groupby
from typing import Any, NamedTuple

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Dataset, Examples, Origin, OtherColumns
from rnn_cli.data.spans import NO_LABEL, Spans, unmarked
from rnn_cli.data.targets import Classes, ColumnSchema, Entities
from rnn_cli.errors import RnnError, shorten
from rnn_cli.readers import annotation_tools
from rnn_cli.readers.columns import LABEL_NAMES, asked_columns, name_key, text_columns
from rnn_cli.readers.left_out import LeftOut
from rnn_cli.readers.table import SAMPLE_ROWS, UNANNOTATED, UNNAMED, Row, Table, Unusable, cell_text
from rnn_cli.readers.tagged.cells import BadSpanError, markup_spans, tidied, written_spans
from rnn_cli.readers.tagged.offsets import WrittenRow, way_of_counting
from rnn_cli.readers.tagged.schemes import in_one_scheme
from rnn_cli.readers.tagged.table import TAG_NAMES, SpanColumns, as_list, parsed_cell
from rnn_cli.readers.tagged.tags import joined, spans_of_tags

log = logging.getLogger(__name__)

INTENT_NAMES = ("intent", "意图", *LABEL_NAMES)
# Published sets have a few such rows. More than this share of them is a misreading.
MOST_FAULTY = 0.01
FAULTY = Unusable.because("whose spans overlap or miss their text")
NOT_FILLED_IN = Unusable.because(f"not filled in; write {NO_LABEL} for a text that has no entity")
PARTLY_TAGGED = Unusable.because("in which some tokens have no tag")
NOT_REACHED = (
    "that follow each other without any span, taken as not yet annotated; if they have no "
    "entities, set data.multi_label=true"
)
UNLIKELY = 1e-5  # that so many texts in a row have no entity
MOST_SHOWN_IN_PARTS = 0.2  # of the texts


class Tagged(NamedTuple):
    text: str
    spans: Spans
    intent: str | None = None


class TokenTags(NamedTuple):
    tokens: list[str]
    tags: list[str]


# What a row holds. Offsets and tags mean something only once the whole file is seen.
Found = Tagged | WrittenRow | TokenTags | Unusable | BadSpanError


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
    if not table.is_made_up:
        also = f", intents from {intent_column!r}" if intent_column else ""
        log.info(
            "%s: texts from %r, spans from %r%s.", table.name, text_column, columns.spans, also
        )

    found = _found_in(table, rows, text_column, columns)
    with_offsets = [each for each in found if isinstance(each, WrittenRow)]
    way = settings.offsets or way_of_counting(table.name, with_offsets, schema.notation)
    if way != "characters" and with_offsets:
        log.info("%s: read the offsets as %s (data.offsets).", table.name, way)
    tags = Counter(tag for each in found if isinstance(each, TokenTags) for tag in each.tags)
    scheme = in_one_scheme(table.name, tags)

    kept: list[tuple[Row, Tagged]] = []
    faults: list[str] = []
    for row, each in zip(rows, found, strict=True):
        try:
            tagged = _resolved(each, way, scheme)
        except BadSpanError as error:
            faults.append(f"{row.file or table.name}, row {row.number}: {error}.")
            if len(faults) > MOST_FAULTY * len(rows):
                raise RnnError(faults[0]) from None
            tagged = FAULTY
        if isinstance(tagged, Unusable):
            left_out.add(tagged.reason, row)
        else:
            intent = tagged.intent or _intent(row, intent_column, columns.spans)
            kept.append((row, tagged._replace(intent=intent)))
    if faults:
        log.warning("%s", faults[0])
    if with_offsets:
        _check_whole(table, kept)
    if with_offsets and not settings.multi_label and {"id", "Comments"} & {*table.columns}:
        kept = _without_unreached(kept, left_out)
    if any(tagged.intent for _, tagged in kept):
        for row, tagged in kept:
            if not tagged.intent:
                left_out.add("without an intent", row)
        kept = [(row, tagged) for row, tagged in kept if tagged.intent]
    left_out.report(len(kept))

    intents = Classes([(tagged.intent,) if tagged.intent else () for _, tagged in kept])
    target = Entities([tagged.spans for _, tagged in kept], intents)
    origins = [Origin(row.file or table.name, row.number) for row, _ in kept]
    used = (text_column, columns.spans, intent_column, "text" if table.is_made_up else None)
    is_named = not (
        table.is_made_up or UNNAMED.fullmatch(text_column) or text_column == columns.tokens
    )
    return Dataset(
        table.name,
        Examples.of([tagged.text for _, tagged in kept], target).with_info("origin", origins),
        columns=(text_column, columns.spans) if is_named else (),
        other_columns=OtherColumns(unused=[c for c in table.columns if c not in used]),
        notation=way if with_offsets else None,
        left_out=left_out.count,
    )


def _text_column(
    table: Table, rows: list[Row], columns: SpanColumns, settings: DataConfig, schema: ColumnSchema
) -> str:
    if columns.kind == "in the text":
        return columns.spans
    if columns.tokens and not columns.has_own_text:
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


def _intent(row: Row, column: str | None, spans_column: str) -> str | None:
    spans = parsed_cell(row.cells.get(spans_column))
    if isinstance(spans, dict) and "entities" in spans and spans.get("label"):  # from an audit
        return spans["label"]
    cell = row.cells.get(column) if column else None
    names = cell if isinstance(cell, list) else [cell]
    return "#".join(filter(None, (cell_text(name).strip() for name in names))) or None


def _found_in(table: Table, rows: list[Row], text_column: str, columns: SpanColumns) -> list[Found]:
    is_prodigy = "answer" in table.columns and columns.spans == "spans"
    blank: Unusable | None = None  # what a blank cell means, if not that there is no entity
    if annotation_tools.is_pick_file(table.columns):
        blank = NOT_FILLED_IN
    elif not is_prodigy and any(row.cells.get(columns.spans) in ([], "[]") for row in rows):
        blank = UNANNOTATED

    def found(row: Row) -> Found:
        if is_prodigy and (objection := annotation_tools.prodigy_objection(row)) is not None:
            return objection
        if "annotation_id" in table.columns and row.cells.get("annotation_id") in (None, ""):
            return UNANNOTATED
        try:
            return _found_in_row(row, text_column, columns, blank)
        except BadSpanError as error:
            return error

    return list(map(found, rows))


def _found_in_row(
    row: Row, text_column: str, columns: SpanColumns, blank: Unusable | None
) -> Found:
    cell = row.cells.get(columns.spans)
    words = row.cells.get(text_column)
    for value in (cell, words):
        if isinstance(value, Unusable):
            return value
    if columns.kind == "in the text":
        text, spans = unmarked(cell_text(cell).strip())
        return Tagged(text, tidied(text, spans))
    if columns.kind == "tags":
        return _token_tags(words, as_list(cell), bool(columns.tokens))
    tokens = list(map(cell_text, as_list(row.cells.get(columns.tokens)))) if columns.tokens else []
    text = joined(tokens)[0] if text_column == columns.tokens else cell_text(words)
    cell = parsed_cell(cell)
    if cell is None or cell == "":
        return Tagged(text, ()) if blank is None else blank
    if not isinstance(cell, str):
        return WrittenRow(row.number, text, written_spans(cell), _places_in(text, tokens))
    if cell.lower() in (NO_LABEL, "none"):
        return Tagged(text, ())
    return Tagged(text, *markup_spans(text, cell))


def _places_in(text: str, tokens: list[str]) -> list[tuple[int, int]]:
    """Empty if these are not the text's tokens."""
    places = []
    end = 0
    for token in tokens:
        if (start := text.find(token, end)) < 0:
            return []
        end = start + len(token)
        places.append((start, end))
    return places


def _token_tags(words: Any, tags: list[Any], is_token_list: bool) -> TokenTags | Unusable:
    tokens = cell_text(words).replace("\x02", " ").split()
    if is_token_list:
        tokens = [cell_text(token) for token in as_list(words)]
    elif len(tokens) != len(tags) == len(characters := "".join(tokens)):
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
    return TokenTags(tokens, tags)


def _resolved(found: Found, way: str, scheme: dict[str, str | None]) -> Tagged | Unusable:
    if isinstance(found, BadSpanError):
        raise found
    if isinstance(found, WrittenRow):
        return Tagged(found.text, found.read(way))
    if not isinstance(found, TokenTags):
        return found
    tags = [plain for tag in found.tags if (plain := scheme[tag])]
    if len(tags) < len(found.tags):
        return PARTLY_TAGGED
    text, starts = joined(found.tokens)
    return Tagged(text, tidied(text, spans_of_tags(found.tokens, starts, tags)))


def _check_whole(table: Table, kept: list[tuple[Row, Tagged]]) -> None:
    """Prodigy's ner.teach asks about one span at a time, and says nothing of the other words."""
    answers = defaultdict(list)
    for _, tagged in kept:
        answers[tagged.text].append(tagged.spans)
    in_parts = [
        text
        for text, own in answers.items()
        if len({*own}) > 1
        and all(len(spans) == 1 for spans in own)
        and len({spans[0][:2] for spans in own}) > 1
    ]
    asked_one = [tagged.text for row, tagged in kept if row.cells.get("_view_id") == "ner"]
    if asked_one or len(in_parts) > MOST_SHOWN_IN_PARTS * len(answers):
        example = shorten((in_parts or asked_one)[0], 40)
        raise RnnError(
            f"{table.name}: each row judges one span, as in {example!r}, and would teach that the "
            "text has no other. Mark all of a text's spans in one row, as Prodigy's ner.correct "
            "does."
        )


def _without_unreached(
    kept: list[tuple[Row, Tagged]], left_out: LeftOut
) -> list[tuple[Row, Tagged]]:
    """An annotation tool exports the rows that nobody has reached as having no spans."""
    runs = [
        list(run) for _, run in groupby(kept, lambda pair: bool(pair[1].spans or pair[1].intent))
    ]
    empty_runs = [run for run in runs if not (run[0][1].spans or run[0][1].intent)]
    longest = max(empty_runs, key=len, default=[])
    other_empty = sum(map(len, empty_runs)) - len(longest)
    chance_of_empty = (other_empty + 1) / (len(kept) - len(longest) + 2)
    if len(longest) < 5 or len(kept) * chance_of_empty ** len(longest) > UNLIKELY:
        return kept
    for row, _ in longest:
        left_out.add(NOT_REACHED, row)
    return [pair for run in runs if run is not longest for pair in run]
