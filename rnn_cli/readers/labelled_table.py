"""Turn a table into a `Dataset`: infer its schema and dialect, and then apply them."""

import logging
import re
from dataclasses import replace
from itertools import compress, islice
from operator import eq
from typing import Any

from rnn_cli.data.examples import Dataset, Examples, Origin
from rnn_cli.data.labels import MAX_CLASSES, label_key
from rnn_cli.data.schema import Column, Dialect, Schema
from rnn_cli.errors import DataSettingsError, RnnError, Suggestion, format_list
from rnn_cli.readers import annotation_tools, class_labels, other_columns, ratings
from rnn_cli.readers.applying import parse_inputs, text_of
from rnn_cli.readers.columns import are_varied_texts, choose_columns, locate_inputs, locate_labels
from rnn_cli.readers.context import DroppedRows, ReadContext
from rnn_cli.readers.dates import dates_by_order
from rnn_cli.readers.names import LABEL_NAMES, are_source_and_target, requested_columns
from rnn_cli.readers.sniffing import sniff_cells
from rnn_cli.readers.table import (
    HOW_TO_CONVERT,
    UNLABELLED,
    UNNAMED,
    Row,
    Table,
    Unusable,
    cell_text,
    evenly_spaced,
    is_blank,
    is_list_of_strings,
    name_key,
)
from rnn_cli.readers.tagged.rows import parse_tagged_rows, tagged_columns
from rnn_cli.readers.tagged.table import SpanColumns, span_columns
from rnn_cli.readers.tagged.token_rows import as_sentences

log = logging.getLogger(__name__)

PREVIEWED_RATINGS = {"text", "part", "value"}  # from `rnn preview --out`; they may be whole numbers
NO_TEXT = Unusable.because("without a text")  # as the rest of an unquoted line break is
MIN_DATES = 20
IDENTIFIER = re.compile(r"[^\W_]+(?:_\S+)+")  # as card_arrival is
# For the labels to be texts: under the names `source` and `target`, and under `label` and the like.
MIN_TARGETS = 10
MIN_DISTINCT_TARGETS = 0.1  # of the rows
MIN_DISTINCT_LABELS = 0.8
OFTEN_COPIED = 0.3  # of the rows, where a label that equals its text shows that labels are texts


def table_dataset(table: Table, reading: ReadContext) -> Dataset:
    """Parse a labelled table into a `Dataset`, dropping and reporting its unusable rows."""
    table = replace(table, rows=list(islice(table.rows, reading.max_rows)))
    if reading.schema:
        table = annotation_tools.without_audit_columns(table, reading.schema)
    table = annotation_tools.rename_lone_question(table, reading.settings.label)
    table = replace(table, columns=[c for c in table.columns if c not in reading.other_targets])
    if reading.label_kind in (None, "spans"):
        table = as_sentences(table, reading.settings)
    left_out = DroppedRows(table.name)
    table = _without_empty_rows(table, left_out)

    spans = span_columns(table, reading.settings, reading.label_kind)
    schema = _infer_schema(table, spans, reading)
    dialect = sniff_cells(table, schema, reading.settings, reading.dialect)
    multi_label = False
    if spans:
        texts, labels, offsets = parse_tagged_rows(table, schema, spans, reading)
        dialect = replace(dialect, offsets=offsets)
    else:
        table = annotation_tools.apply_prodigy_answers(table, schema)
        texts = [text_of(row.cells, schema.with_role("text")).strip() for row in table.rows]
        labels, multi_label = _parse_labels(table, dialect, schema, texts, reading)

    is_kept = [not isinstance(label, Unusable) for label in labels]
    for row, label in zip(table.rows, labels, strict=True):
        if isinstance(label, Unusable):
            left_out.add(label.reason, row)
    left_out.report(sum(is_kept))
    table = replace(table, rows=list(compress(table.rows, is_kept)))

    inputs = parse_inputs([row.cells for row in table.rows], dialect, schema)
    target = reading.tasks[schema.task].target.from_labels(
        list(compress(labels, is_kept)), multi_label
    )
    rows = Examples.from_inputs(inputs.with_texts(compress(texts, is_kept)), target)
    rows = rows.with_info("origin", (Origin(r.file or table.name, r.number) for r in table.rows))
    rows = other_columns.with_row_info(rows, table, dialect, schema)
    return Dataset(table.name, rows, schema, dialect, left_out=left_out.count)


def target_columns(table: Table, reading: ReadContext) -> list[str]:
    """Return the columns of `data.label` if each is a target, or [] if together they are one."""
    table = replace(table, rows=list(table.rows))
    labels = requested_columns(table, reading.settings.label, "label")
    are_flags = all(class_labels.are_flags(table, name) for name in labels)
    is_multi_label = are_flags and reading.label_kind in (None, "class")
    has_spans = span_columns(table, reading.settings, reading.label_kind)  # and their intents
    return [] if is_multi_label or has_spans else labels


def _infer_schema(table: Table, spans: SpanColumns | None, reading: ReadContext) -> Schema:
    """Give each column its role. For a later file, look up the training file's columns."""
    settings = reading.settings
    trained = reading.schema if reading.schema and reading.schema.with_role("label") else None
    splitting = other_columns.split_columns(table, reading)
    free = [name for name in table.columns if name not in [column.name for column in splitting]]
    if spans:
        columns = tagged_columns(table, spans, reading)
    else:
        columns = _text_and_label_columns(table, free, trained, reading)
    label = next(column for column in columns if column.role == "label")
    schema = Schema(reading.task_for(label.kind), (*columns, *splitting))

    if not (trained or settings.group or settings.time):
        labels = None if spans else table.cells(label.name)
        schema = schema.plus(
            other_columns.detect_group_columns(table, _unused(table, schema), labels)
        )
    if not trained and label.kind in ("class", "number"):
        schema = schema.plus(other_columns.input_columns(table, _unused(table, schema), settings))
    return schema.plus([Column(name, "unused") for name in _unused(table, schema)])


def _unused(table: Table, schema: Schema) -> list[str]:
    used = {column.name for column in schema.columns}
    return (
        [] if table.has_generated_columns else [name for name in table.columns if name not in used]
    )


def _without_empty_rows(table: Table, left_out: DroppedRows) -> Table:
    """Drop blank rows and repeats of the header, recording them. Raise if none is left."""

    def repeats_header(row: Row) -> bool:
        return all(
            cell_text(cell).strip() == ("" if UNNAMED.fullmatch(name) else name)
            for name, cell in row.cells.items()
        )

    rows = []
    for row in table.rows:
        if is_blank(row.cells.values()):
            left_out.add("with only blank cells", row)
        elif repeats_header(row):
            left_out.add("repeating the header", row)
        else:
            rows.append(row)
    if not rows:
        contents = "no rows" if table.has_generated_columns else "a header but no rows"
        raise RnnError(f"{table.name} has {contents}.")
    return replace(table, rows=rows)


def _text_and_label_columns(
    table: Table, free: list[str], trained: Schema | None, reading: ReadContext
) -> list[Column]:
    """Choose or look up the text, pair and label columns, and infer the kind of label."""
    settings = reading.settings
    sample = replace(table, rows=evenly_spaced(list(table.rows)))
    kind = reading.label_kind
    if not kind and {*table.columns} >= PREVIEWED_RATINGS and "label" not in table.columns:
        kind = "number"
    if not (settings.label or (trained and {*trained.names("label")} & {*table.columns})):
        settings = settings.model_copy(
            update={"label": annotation_tools.annotated_label_column(table)}
        )

    if trained:
        columns = list(locate_inputs(sample, trained, settings).columns)
        free = [name for name in free if name not in [column.name for column in columns]]
        labels = locate_labels(sample, free, trained, settings)
    elif len(table.columns) < 2:
        writers = (task for task in reading.tasks.values() if task.target.kind == "none")
        raise RnnError(
            f"{table.name}: expected texts and labels, found only texts such as "
            f"{format_list(sample.filled(table.columns[0])[:1])}. {HOW_TO_CONVERT}. To learn to "
            f"write such text, add --config {next(writers).default_config}. With no labels yet, "
            "name your classes: rnn train --classes A,B --unlabelled FILE"
        )
    else:
        listed = () if settings.wants_all_columns else settings.columns
        inputs = requested_columns(table, listed, "columns")
        columns, labels = choose_columns(
            sample, [n for n in free if n not in inputs], settings, kind
        )
        if twice := {*inputs} & {*labels, *(column.name for column in columns)}:
            raise RnnError(f"{table.name}: {format_list(twice)} is already the text or the label.")
        kind = kind or _kind_of_labels(table, labels, columns[0], reading)
        are_flags = kind == "class" and all(class_labels.are_flags(table, name) for name in labels)
        if labels[1:] and not are_flags:  # which would make one set of labels
            raise DataSettingsError(
                f"{table.name}: {format_list(labels)} are several targets, but only one can be "
                "used here.",
                [Suggestion(f"For {name!r}", {"label": name}) for name in labels[:4]],
            )
    unit = ratings.usual_unit(sample.cells(labels[0])) if kind == "number" else ""
    return [*columns, *(Column(name, "label", kind or "class", unit) for name in labels)]


def _kind_of_labels(table: Table, names: list[str], text: Column, reading: ReadContext) -> str:
    """Infer whether the labels are classes, numbers or texts, and log the choice of task."""
    settings = reading.settings
    if names[1:] or settings.multi_label is not None or settings.label_separator:
        return "class"
    cells = table.cells(names[0])
    if ratings.are_continuous(cells):
        ratings.check_not_label_pairs(table.name, cells)
        kind = "number"
        what = "numbers on a scale"
    elif _are_texts(table, names[0], text):
        kind = "text"
        what = "texts that mostly differ, so the model learns to write them"
    else:
        return "class"
    log.info(
        "%s: the labels are %s (data.task=%s). If each is a class, set data.task=classification.",
        *(table.name, what, reading.task_for(kind)),
    )
    return kind


def _are_texts(table: Table, column: str, text: Column) -> bool:
    """Return whether the labels are target texts: distinct, dates, or copies of the input."""
    labels = [cell_text(cell).strip() for cell in table.cells(column)]
    distinct = list(set(labels) - {""})
    copied = sum(map(eq, labels, table.cells(text.name)))
    are_identifiers = (
        sum(bool(IDENTIFIER.fullmatch(label)) for label in distinct) > len(distinct) / 2
    )
    if are_source_and_target(text.name, column) and not are_identifiers:
        return len(distinct) >= max(MIN_TARGETS, MIN_DISTINCT_TARGETS * len(labels))
    is_named_as_classes = (
        name_key(column) in {*LABEL_NAMES} - {"target"} and not table.has_generated_columns
    )
    if is_named_as_classes and are_identifiers:
        return False
    is_copied = copied > OFTEN_COPIED * len(labels)
    if is_named_as_classes and len(distinct) < MIN_DISTINCT_LABELS * len(labels) and not is_copied:
        return len(distinct) > MAX_CLASSES
    may_repeat = len(distinct) > MAX_CLASSES or is_copied
    if sum(map(bool, map(dates_by_order, distinct))) > max(len(labels) / 2, MIN_DATES):
        return True  # dates, as in converting "March 5, 2021" to "2021-03-05"
    are_varied = are_varied_texts(distinct if may_repeat else table.filled(column))
    return are_varied and not class_labels.is_multi_label_column(table, column)


def _parse_labels(
    table: Table, dialect: Dialect, schema: Schema, texts: list[str], reading: ReadContext
) -> tuple[list[Any], bool]:
    """Return each row's label or why it is `Unusable`, and whether the data is multi-label."""
    column = schema.with_role("label")[0]
    multi_label = False
    labels: list[Any]
    if column.kind == "text":
        labels = [_target_text(row.cells, column) for row in table.rows]
    elif column.kind == "number":
        labels = ratings.parse_ratings(table, column, texts, dialect)
    else:
        labels, multi_label = class_labels.parse_classes(table, schema.names("label"), reading)
        classes = [name for row_labels in labels for name in row_labels]
        several = next((row_labels for row_labels in labels if row_labels[1:]), None)
        if several and not reading.task and ratings.are_continuous(classes):
            raise ratings.several_numbers_error(table.name, several)
        _warn_of_swallowed_rows(table, texts, set(classes))
        is_last_a_total = bool(texts) and texts[-1].strip().casefold() in ratings.SUMMARY_WORDS
        if is_last_a_total and labels.count(labels[-1]) == 1 and ratings.are_numbers(labels[-1]):
            labels[-1] = ratings.SUMMARY

    names = schema.names("text")
    for index, row in enumerate(table.rows):
        if dialect.separator and names[0] not in row.cells:
            labels[index] = NO_TEXT
        for cell in map(row.cells.get, names):
            if isinstance(cell, list | dict) and not is_list_of_strings(cell):
                raise RnnError(f"{table.name}, row {row.number}: the text is a nested value.")
            if isinstance(cell, Unusable):
                labels[index] = cell
    return labels, multi_label


def _target_text(cells: dict[str, Any], column: Column) -> str:
    cell = cells.get(column.name)
    return cell if isinstance(cell, Unusable) else text_of(cells, [column]).strip() or UNLABELLED


def _warn_of_swallowed_rows(table: Table, texts: list[str], classes: set[str]) -> None:
    """Warn of a text whose lines look like labelled rows, which two stray quotes have joined."""
    separator = table.dialect.separator
    keys = set(map(label_key, classes))
    for row, text in zip(table.rows, texts, strict=True):
        if not (separator and "\n" in text):
            continue
        lines = [line for line in text.split("\n") if line.strip()]
        labelled = sum(
            separator in line and not keys.isdisjoint(map(label_key, line.split(separator)))
            for line in lines
        )
        if labelled >= len(lines) - 1 > 0:
            log.warning(
                "%s, row %d: a quote joins %d lines that look like rows into one text. "
                "If it is a stray quote, remove it.",
                *(table.name, row.number, len(lines)),
            )
