"""Parse the texts, spans and intents of a table that has spans."""

import logging
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from rnn_cli.data.schema import Column, Schema
from rnn_cli.data.spans import NO_LABEL, Spans, parse_markup
from rnn_cli.errors import RnnError, shorten
from rnn_cli.readers import annotation_tools
from rnn_cli.readers.columns import locate_inputs
from rnn_cli.readers.context import ReadContext
from rnn_cli.readers.names import LABEL_NAMES, requested_columns
from rnn_cli.readers.table import (
    UNANNOTATED,
    Row,
    Table,
    Unusable,
    cell_text,
    evenly_spaced,
    is_list_of_strings,
    name_key,
    parse_printed,
)
from rnn_cli.readers.tagged.cells import BadSpanError, markup_spans, normalize_spans, parse_spans
from rnn_cli.readers.tagged.offsets import WrittenRow, infer_offset_convention
from rnn_cli.readers.tagged.schemes import normalize_tags
from rnn_cli.readers.tagged.table import TAG_NAMES, SpanColumns, as_list
from rnn_cli.readers.tagged.tags import join_tokens, spans_of_tags

log = logging.getLogger(__name__)

INTENT_NAMES = ("intent", "意图", *LABEL_NAMES)
# Published sets have a few such rows. More than this share of them is a misreading.
MAX_FAULTY = 0.01
FAULTY = Unusable.because("whose spans overlap or miss their text")
NOT_FILLED_IN = Unusable.because(f"not filled in; write {NO_LABEL} for a text that has no entity")
PARTLY_TAGGED = Unusable.because("in which some tokens have no tag")
NOT_REACHED = Unusable.because(
    "that follow each other without any span, taken as not yet annotated; if they have no "
    "entities, set data.multi_label=true"
)
UNLIKELY = 1e-5  # that so many texts in a row have no entity
MAX_SHOWN_IN_PARTS = 0.2  # of the texts


class Tagged(NamedTuple):
    text: str
    spans: Spans
    intent: str | None = None


class TokenTags(NamedTuple):
    tokens: list[str]
    tags: list[str]


# What a row holds. Offsets and tags mean something only once the whole file is seen.
ParsedRow = Tagged | WrittenRow | TokenTags | Unusable | BadSpanError


def tagged_columns(table: Table, spans: SpanColumns, reading: ReadContext) -> list[Column]:
    """Return the text, spans and intent columns of a table with spans."""
    settings = reading.settings
    if spans.kind == "in the text" or (spans.tokens and not spans.has_own_text):
        text = spans.tokens or spans.spans
    else:
        sample = replace(table, rows=evenly_spaced(list(table.rows)))
        trained = reading.schema or Schema("")
        schema = replace(
            trained, columns=(*trained.with_role("text"), Column(spans.spans, "label"))
        )
        text, *others = locate_inputs(sample, schema, settings).names("text")
        if others:
            raise RnnError(f"{table.name}: spans lie in one text, so data.text takes one column.")

    requested = (
        [] if table.has_generated_columns else requested_columns(table, settings.label, "label")
    )
    by_key = {name_key(column): column for column in table.columns}
    usual = [by_key[name] for name in INTENT_NAMES if name in by_key and name not in TAG_NAMES]
    intents = [column for column in (*requested, *usual) if column != spans.spans][:1]
    if not table.has_generated_columns:
        also = f", intents from {intents[0]!r}" if intents else ""
        log.info("%s: texts from %r, spans from %r%s.", table.name, text, spans.spans, also)
    cells = map(parse_printed, filter(None, evenly_spaced(table.cells(text))))
    has_tokens = text == spans.tokens or all(map(is_list_of_strings, cells))
    return [
        Column(text, "text", "tokens" if has_tokens else "text"),
        Column(spans.spans, "label", "spans"),
        *(Column(name, "intent", "class") for name in intents),
    ]


def parse_tagged_rows(
    table: Table, schema: Schema, columns: SpanColumns, reading: ReadContext
) -> tuple[list[str], list[Any], str | None]:
    """Return the texts, each row's (spans, intent) or why it is `Unusable`, and `data.offsets`."""
    settings = reading.settings
    rows = list(table.rows)
    (text,) = schema.with_role("text")
    if text.kind == "tokens":
        columns = replace(columns, tokens=text.name)
    parsed = _parse_rows(table, rows, text.name, columns)
    with_offsets = [each for each in parsed if isinstance(each, WrittenRow)]
    earlier = reading.dialect.offsets if reading.dialect else None
    convention = settings.offsets or infer_offset_convention(table.name, with_offsets, earlier)
    if convention != "characters" and with_offsets:
        log.info("%s: read the offsets as %s (data.offsets).", table.name, convention)
    tags = Counter(tag for each in parsed if isinstance(each, TokenTags) for tag in each.tags)
    scheme = normalize_tags(table.name, tags)

    kept: dict[int, Tagged] = {}
    labels: list[Any] = []
    faults: list[str] = []
    for index, (row, each) in enumerate(zip(rows, parsed, strict=True)):
        try:
            labels.append(_resolve(each, convention, scheme))
        except BadSpanError as error:
            faults.append(f"{row.file or table.name}, row {row.number}: {error}.")
            if len(faults) > MAX_FAULTY * len(rows):
                raise RnnError(faults[0]) from None
            labels.append(FAULTY)
        if isinstance(tagged := labels[-1], Tagged):
            intent = tagged.intent or _intent(row, schema.names("intent"), columns.spans)
            kept[index] = tagged._replace(intent=intent)
    if faults:
        log.warning("%s", faults[0])
    if with_offsets:
        _check_whole(table, list(kept.values()))

    has_intents = any(tagged.intent for tagged in kept.values())
    for index, (_, spans, intent) in kept.items():
        labels[index] = (spans, (intent,) if intent else ())
        if has_intents and not intent:
            labels[index] = Unusable.because("without an intent")
    if with_offsets and not settings.multi_label and {"id", "Comments"} & {*table.columns}:
        for index in _unreached(kept):
            labels[index] = NOT_REACHED
    texts = [kept[index].text if index in kept else "" for index in range(len(rows))]
    return texts, labels, convention if with_offsets else None


def _intent(row: Row, columns: list[str], spans_column: str) -> str | None:
    spans = parse_printed(row.cells.get(spans_column))
    if isinstance(spans, dict) and "entities" in spans and spans.get("label"):  # from an audit
        return spans["label"]
    cell = row.cells.get(columns[0]) if columns else None
    names = cell if isinstance(cell, list) else [cell]
    return "#".join(filter(None, (cell_text(name).strip() for name in names))) or None


def _parse_rows(
    table: Table, rows: list[Row], text_column: str, columns: SpanColumns
) -> list[ParsedRow]:
    """Parse each row's spans as written, returning any error or `Unusable` in the row's place."""
    is_prodigy = "answer" in table.columns and columns.spans == "spans"
    blank: Unusable | None = None  # what a blank cell means, if not that there is no entity
    if annotation_tools.is_pick_file(table.columns):
        blank = NOT_FILLED_IN
    elif not is_prodigy and any(row.cells.get(columns.spans) in ([], "[]") for row in rows):
        blank = UNANNOTATED

    def parse(row: Row) -> ParsedRow:
        if is_prodigy and (objection := annotation_tools.prodigy_rejection(row)) is not None:
            return objection
        if "annotation_id" in table.columns and row.cells.get("annotation_id") in (None, ""):
            return UNANNOTATED
        try:
            return _parse_row(row, text_column, columns, blank)
        except BadSpanError as error:
            return error

    return list(map(parse, rows))


def _parse_row(
    row: Row, text_column: str, columns: SpanColumns, blank: Unusable | None
) -> ParsedRow:
    """Parse one row's spans as written: inline markup, tags per token, or offsets."""
    cell = row.cells.get(columns.spans)
    words = row.cells.get(text_column)
    for value in (cell, words):
        if isinstance(value, Unusable):
            return value
    if columns.kind == "in the text":
        text, spans = parse_markup(cell_text(cell).strip())
        return Tagged(text, normalize_spans(text, spans))
    if columns.kind == "tags":
        return _token_tags(words, as_list(cell), bool(columns.tokens))
    tokens = list(map(cell_text, as_list(row.cells.get(columns.tokens)))) if columns.tokens else []
    text = join_tokens(tokens)[0] if text_column == columns.tokens else cell_text(words)
    cell = parse_printed(cell)
    if cell is None or cell == "":
        return Tagged(text, ()) if blank is None else blank
    if not isinstance(cell, str):
        return WrittenRow(row.number, text, parse_spans(cell), _token_ranges(text, tokens))
    if cell.lower() in (NO_LABEL, "none"):
        return Tagged(text, ())
    return Tagged(text, *markup_spans(text, cell))


def _token_ranges(text: str, tokens: list[str]) -> list[tuple[int, int]]:
    """Return each token's character range in the text, or [] if a token is not in it."""
    indices = []
    end = 0
    for token in tokens:
        if (start := text.find(token, end)) < 0:
            return []
        end = start + len(token)
        indices.append((start, end))
    return indices


def _token_tags(words: Any, tags: list[Any], is_token_list: bool) -> TokenTags | Unusable:
    """Pair a row's tokens with its tags. Raise if their counts differ, or the tags are numbers."""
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


def _resolve(
    parsed: ParsedRow, convention: str, scheme: dict[str, str | None]
) -> Tagged | Unusable:
    """Convert a parsed row to character spans, given the offset convention and tag scheme."""
    if isinstance(parsed, BadSpanError):
        raise parsed
    if isinstance(parsed, WrittenRow):
        return Tagged(parsed.text, parsed.read(convention))
    if not isinstance(parsed, TokenTags):
        return parsed
    tags = [plain for tag in parsed.tags if (plain := scheme[tag])]
    if len(tags) < len(parsed.tags):
        return PARTLY_TAGGED
    text, starts = join_tokens(parsed.tokens)
    return Tagged(text, normalize_spans(text, spans_of_tags(parsed.tokens, starts, tags)))


def _check_whole(table: Table, kept: list[Tagged]) -> None:
    """Raise if each row judges only one of a text's spans, as Prodigy's ner.teach exports do."""
    spans_by_text = defaultdict(list)
    for tagged in kept:
        spans_by_text[tagged.text].append(tagged.spans)
    in_parts = [
        text
        for text, versions in spans_by_text.items()
        if len({*versions}) > 1
        and all(len(spans) == 1 for spans in versions)
        and len({spans[0][:2] for spans in versions}) > 1
    ]
    if kept and (
        "ner" in table.cells("_view_id") or len(in_parts) > MAX_SHOWN_IN_PARTS * len(spans_by_text)
    ):
        example = shorten(in_parts[0] if in_parts else kept[0].text, 40)
        raise RnnError(
            f"{table.name}: each row judges one span, as in {example!r}, so the text's other "
            "entities would count as plain words. Mark all of a text's spans in one row, as "
            "Prodigy's ner.correct does."
        )


def _unreached(kept: dict[int, Tagged]) -> list[int]:
    """Return the longest run of rows without spans, if it is so long that it is unannotated."""
    runs = groupby(kept, lambda index: bool(kept[index].spans or kept[index].intent))
    empty_runs = [list(run) for is_annotated, run in runs if not is_annotated]
    longest = max(empty_runs, key=len, default=[])
    other_empty = sum(map(len, empty_runs)) - len(longest)
    chance_of_empty = (other_empty + 1) / (len(kept) - len(longest) + 2)
    is_chance = len(longest) < 5 or len(kept) * chance_of_empty ** len(longest) > UNLIKELY
    return [] if is_chance else longest
