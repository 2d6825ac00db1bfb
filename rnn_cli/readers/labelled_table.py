"""A table's rows into examples, with a count of every row that is left out."""

import logging
from dataclasses import replace
from typing import Any

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Dataset, Examples, Origin, OtherColumns
from rnn_cli.data.labels import label_key
from rnn_cli.data.spans import NO_LABEL
from rnn_cli.data.targets import Classes, ColumnSchema, Numbers, Target
from rnn_cli.errors import RnnError, listing, set_option
from rnn_cli.readers import annotation_tools, label_cells, numbers
from rnn_cli.readers.columns import joined_text, names_in, text_and_label_columns
from rnn_cli.readers.input_columns import named_side_columns, pair_columns, with_other_inputs
from rnn_cli.readers.label_cells import Cell
from rnn_cli.readers.left_out import LeftOut
from rnn_cli.readers.parts import join_parts
from rnn_cli.readers.split_columns import rows_behind, split_columns, with_row_info
from rnn_cli.readers.table import SAMPLE_ROWS, UNNAMED, Row, Table, Unusable, cell_text, is_blank
from rnn_cli.readers.tagged.rows import tagged_dataset
from rnn_cli.readers.tagged.table import span_columns
from rnn_cli.readers.tagged.token_rows import as_sentences

log = logging.getLogger(__name__)

NOT_FILLED_IN = Unusable.because(f"not filled in; write {NO_LABEL} for a text that has no label")
PREVIEWED_RATINGS = {"text", "part", "value"}  # from `rnn preview --out`; they may be whole numbers
UNANNOTATED = (
    "with no label, taken as not annotated; data.multi_label=false makes the data single-label, "
    "and true learns such rows as having no label"
)


def table_dataset(table: Table, settings: DataConfig, schema: ColumnSchema) -> Dataset:
    if table.parts:
        return join_parts(
            table.name, table.parts, lambda t, schema: table_dataset(t, settings, schema), schema
        )
    task = settings.task or schema.task
    rows = list(table.rows)
    annotation_tools.report_remarks(table.name, rows)
    table, rows = annotation_tools.lone_question_as_label(table, rows, settings.label)
    if task in (None, "tagging"):
        table, rows = as_sentences(table, rows, settings)
    left_out = LeftOut(table.name)
    rows = _filled_rows(table, rows, left_out)
    splitting = split_columns(table, rows, settings, schema)
    table = replace(table, reserved=[name for name in splitting if isinstance(name, str)])
    if columns := span_columns(table, rows, settings, task):
        dataset = tagged_dataset(table, rows, columns, settings, schema, left_out)
        return with_row_info(dataset, table, rows, splitting, settings)

    first, pair = pair_columns(table, settings, schema)
    side_columns = named_side_columns(table, settings, schema)
    other_inputs = [*names_in(pair), *side_columns.values()]
    table = replace(table, reserved=[*table.reserved, *other_inputs])
    with_first = settings.model_copy(update={"text": settings.text or first})
    dataset = _labelled_dataset(table, rows, with_first, schema, left_out)
    unused = [name for name in dataset.other_columns.unused if name not in other_inputs]
    dataset = replace(dataset, other_columns=OtherColumns(unused=unused))
    dataset = with_row_info(dataset, table, rows, splitting._replace(pair=pair), settings)
    if not (other_inputs or settings.columns):
        return dataset
    kept = rows_behind(dataset.train, table, rows)
    return with_other_inputs(dataset, table, kept, side_columns, settings, schema)


def _labelled_dataset(
    table: Table, rows: list[Row], settings: DataConfig, schema: ColumnSchema, left_out: LeftOut
) -> Dataset:
    sample = rows[:: len(rows) // SAMPLE_ROWS + 1]
    by_prodigy = annotation_tools.prodigy_label(table.columns, rows)
    asked = (settings.text, _asked_label(table, rows, settings, schema) or by_prodigy)
    task = settings.task or schema.task
    if task is None and {*table.columns} >= PREVIEWED_RATINGS and "label" not in table.columns:
        task = "regression"
    text, label = text_and_label_columns(table, sample, asked, schema.columns, task == "regression")
    if by_prodigy and label != ["answer"]:
        rows = annotation_tools.prodigy_rows(table.name, rows, text, label[0])
    notation = None
    if task == "regression" or (
        task is None and _holds_scores(table, rows, label, settings, schema)
    ):
        examples, notation = _rated_rows(table, rows, (text, label), settings, schema, left_out)
    else:
        examples = _classified_rows(table, rows, (text, label), settings, schema, left_out)
    left_out.report(len(examples))
    # A number says nothing of the next file's columns, so only real names are remembered.
    unnamed = table.is_made_up or any(map(UNNAMED.fullmatch, (*text, *label)))
    columns = () if unnamed else tuple(names if names[1:] else names[0] for names in (text, label))
    others = OtherColumns(unused=[name for name in table.columns if name not in (*text, *label)])
    return Dataset(
        table.name,
        examples,
        columns=columns,
        other_columns=others,
        notation=notation,
        left_out=left_out.count,
    )


def _asked_label(table: Table, rows: list[Row], settings: DataConfig, schema: ColumnSchema) -> Any:
    is_known = bool(schema.columns) and schema.columns[-1] in table.columns
    if settings.label or is_known:
        return settings.label
    return annotation_tools.label_studio_label(table.name, rows)


def _holds_scores(
    table: Table, rows: list[Row], label: list[str], settings: DataConfig, schema: ColumnSchema
) -> bool:
    said = (settings.multi_label, settings.label_separator, schema.multi_label)
    cells = [row.cells.get(label[0]) for row in rows]
    if label[1:] or said != (None, None, None) or not numbers.are_continuous(cells):
        return False
    numbers.check_not_label_pairs(table.name, cells)
    log.info(
        "%s: the labels are numbers on a scale. If each is a class, set data.task=classification.",
        table.name,
    )
    return True


def _rated_rows(
    table: Table,
    rows: list[Row],
    columns: tuple[list[str], list[str]],
    settings: DataConfig,
    schema: ColumnSchema,
    left_out: LeftOut,
) -> tuple[Examples, str | None]:
    """Also returns their decimal mark."""
    text, label = columns
    if label[1:]:
        raise RnnError(
            f"{table.name}: a run predicts one number, not {listing(label)}. Train a run for each "
            f"column, as in: {set_option('data.label', label[0])}"
        )
    rows = list(rows)
    while rows and numbers.is_summary(joined_text(rows[-1], text), rows[-1].cells.values()):
        left_out.add("summing up the table", rows.pop())
    cells = [row.cells.get(label[0]) for row in rows]
    parsed, mark = numbers.parsed_numbers(table.name, cells, settings.decimal_mark, schema.notation)
    kept = []
    values: list[Any] = []
    for row, value in zip(rows, parsed, strict=True):
        if reason := _why_not(table, row, text, value):
            left_out.add(reason, row)
        else:
            kept.append(row)
            values.append(value)
    return _examples(table, kept, text, Numbers(values)), mark


def _examples(table: Table, rows: list[Row], text: list[str], target: Target) -> Examples:
    texts = [joined_text(row, text).strip() for row in rows]
    origins = [Origin(row.file or table.name, row.number) for row in rows]
    return Examples.of(texts, target).with_info("origin", origins)


def _classified_rows(
    table: Table,
    rows: list[Row],
    columns: tuple[list[str], list[str]],
    settings: DataConfig,
    schema: ColumnSchema,
    left_out: LeftOut,
) -> Examples:
    text, label = columns
    if label[1:] and not schema.columns:
        _check_flags(table, rows, label)
    cells = _label_cells(table, rows, label)
    cells, multi_label = _split_cells(table, cells, settings, schema)

    if multi_label:
        cells = _with_explicit_none(table, rows, cells, label, schema)

    wants_none = multi_label and (
        settings.multi_label or not annotation_tools.exports_unannotated_rows(table.columns)
    )
    kept = []
    for row, cell in zip(rows, cells, strict=True):
        if reason := _why_not(table, row, text, cell):
            left_out.add(reason, row)
        elif cell:
            kept.append((row, tuple(cell) if isinstance(cell, list) else (cell,)))
        elif wants_none:
            kept.append((row, ()))
        else:
            left_out.add(UNANNOTATED if multi_label else "without a label", row)
    labels = [names for _, names in kept]
    several = [names for names in labels if names[1:]]
    is_unasked = not (settings.task or schema.task)
    if several and is_unasked and numbers.are_continuous([name for own in labels for name in own]):
        raise numbers.several_numbers(table.name, several[0])
    _warn_of_swallowed_rows(table, rows, text[0], {name for names in labels for name in names})
    if (
        multi_label
        and schema.multi_label is None
        and not (settings.multi_label or settings.label_separator)
    ):
        _warn_if_single_label(table, kept)
    return _examples(table, [row for row, _ in kept], text, Classes(labels, multi_label))


def _filled_rows(table: Table, every_row: list[Row], left_out: LeftOut) -> list[Row]:
    rows = []
    for row in every_row:
        if is_blank(row.cells.values()):
            left_out.add("with only blank cells", row)
        elif _repeats_header(row):
            left_out.add("repeating the header", row)
        else:
            rows.append(row)
    if not rows:
        raise RnnError(
            f"{table.name} has {'no rows' if table.is_made_up else 'a header but no rows'}."
        )
    return rows


def _repeats_header(row: Row) -> bool:
    return all(
        cell_text(cell).strip() == ("" if UNNAMED.fullmatch(name) else name)
        for name, cell in row.cells.items()
    )


def _check_flags(table: Table, rows: list[Row], columns: list[str]) -> None:
    """Columns of classes, such as a team and a priority, are no one set of labels."""
    for column in columns:
        texts = {cell_text(row.cells.get(column)).strip() for row in rows} - {"", "-1"}
        if odd := sorted(text for text in texts if not label_cells.is_flag(text)):
            raise RnnError(
                f"{table.name}: several label columns must each hold 0 or 1, but {column!r} has "
                f"{listing(odd, 3)}. Train a run for each column, as in: "
                + set_option("data.label", column)
            )


def _label_cells(table: Table, rows: list[Row], columns: list[str]) -> list[Cell]:
    if columns[1:]:
        return [
            label_cells.flagged({name: row.cells.get(name) for name in columns}) for row in rows
        ]
    try:
        return label_cells.parsed_cells([row.cells.get(columns[0]) for row in rows])
    except TypeError as error:
        raise _nested(table, rows[error.args[0]]) from error


def _split_cells(
    table: Table, cells: list[Cell], settings: DataConfig, schema: ColumnSchema
) -> tuple[list[Cell], bool]:
    """Also returns whether a row may have several labels."""
    several = schema.multi_label if settings.multi_label is None else settings.multi_label
    if several is False and not settings.label_separator:
        if any(isinstance(cell, list) and len({*cell}) > 1 for cell in cells):
            raise RnnError(f"{table.name}: some rows have several labels, but each must have one.")
        return cells, False
    mark = settings.label_separator or label_cells.joining_mark(
        cells, bool(several), schema.classes
    )
    if mark and not (settings.label_separator or several):
        log.info(
            "%s: %r joins several labels. If not, set data.multi_label=false.", table.name, mark
        )
    if mark:
        cells = [
            [name for part in cell.split(mark) if (name := part.strip())]
            if type(cell) is str
            else cell
            for cell in cells
        ]
    return cells, bool(several) or any(isinstance(cell, list) for cell in cells)


def _with_explicit_none(
    table: Table, rows: list[Row], cells: list[Cell], columns: list[str], schema: ColumnSchema
) -> list[Cell]:
    """In a file from `--pick` a blank cell is not filled in yet, so "no label" needs a word."""
    is_picked = annotation_tools.is_pick_file(table.columns)
    words_for_none = {NO_LABEL}
    if is_picked and "none" not in map(label_key, schema.classes):
        words_for_none.add("none")
    result: list[Cell] = []
    for row, cell in zip(rows, cells, strict=True):
        names = cell if isinstance(cell, list) else [cell]
        if is_picked and is_blank(row.cells.get(name) for name in columns):
            result.append(NOT_FILLED_IN)
        elif len(names) == 1 and names[0].lower() in words_for_none:
            result.append([])
        else:
            result.append(cell)
    return result


def _why_not(table: Table, row: Row, text: list[str], label: Any) -> str | None:
    values = [row.cells.get(name) for name in text]
    for value in (*values, label):
        if isinstance(value, Unusable):
            return value.reason
    if any(isinstance(value, list | dict) for value in values):
        raise _nested(table, row)
    # As the rest of an unquoted line break is.
    return "without a text" if table.delimiter and text[0] not in row.cells else None


def _nested(table: Table, row: Row) -> RnnError:
    return RnnError(
        f"{table.name}, row {row.number}: a text or label is a nested value. Expected a text, and "
        "for it a label, a list of labels, or a map from label to score."
    )


def _warn_if_single_label(table: Table, rows: list[tuple[Row, Any]]) -> None:
    empty = [row.number for row, labels in rows if not labels]
    if empty and all(len(labels) <= 1 for _, labels in rows):
        log.warning(
            "%s: no row has several labels, but %s none (at %s), which makes this multi-label. If "
            "those are not annotated, --set data.multi_label=false leaves them out.",
            table.name,
            "1 row has" if len(empty) == 1 else f"{len(empty):,} rows have",
            listing(empty, 5),
        )


def _warn_of_swallowed_rows(table: Table, rows: list[Row], text: str, labels: set[str]) -> None:
    """Two stray quotes on different lines are valid CSV for one long text. Only labels tell."""
    if (delimiter := table.delimiter) is None:
        return
    keys = set(map(label_key, labels))
    for row in rows:
        lines = [line for line in row.cells.get(text, "").split("\n") if line.strip()]
        if len(lines) < 2:
            continue
        labelled = sum(
            delimiter in line and not keys.isdisjoint(map(label_key, line.split(delimiter)))
            for line in lines
        )
        if labelled >= len(lines) - 1:
            log.warning(
                "%s, row %d: a quote joins %d lines that look like rows into one text. "
                "If it is a stray quote, remove it.",
                table.name,
                row.number,
                len(lines),
            )
