"""Parse class labels: names, lists, 0/1 vectors, scores, or names joined by a separator."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import regex

from rnn_cli.data.labels import label_key
from rnn_cli.data.spans import NO_LABEL
from rnn_cli.errors import RnnError, format_list, pluralize
from rnn_cli.readers import annotation_tools
from rnn_cli.readers.context import ReadContext
from rnn_cli.readers.table import (
    ERROR_CELL,
    UNANNOTATED,
    UNLABELLED,
    Table,
    Unusable,
    cell_text,
    is_blank,
    parse_printed,
)

log = logging.getLogger(__name__)

# A name ("" for none), a list of names, or `Unusable`.
ParsedLabel = str | list[str]

LABEL_SEPARATORS = "|;,#、，；\n"
YES = ("1", "1.", "1.0", "true")
NO = ("0", "0.", "0.0", "false")
SHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"}
RARE_PUNCTUATION = 0.1  # of the rows
NOT_FILLED_IN = Unusable.because(f"not filled in; write {NO_LABEL} for a text that has no label")
PERHAPS_NONE = Unusable.because(
    "with no label, taken as not annotated; data.multi_label=false makes the data single-label, "
    "and true trains on such rows as having no label"
)
_BARE_VECTOR = re.compile(r"[01](?:[ ,;|]+[01]){2,}")


def parse_classes(
    table: Table, columns: list[str], reading: ReadContext
) -> tuple[list[tuple[str, ...] | Unusable], bool]:
    """Return each row's classes (or why it is unusable), and whether the data is multi-label."""
    settings = reading.settings
    if columns[1:]:
        cells = [_labels_from_flags({n: row.cells.get(n) for n in columns}) for row in table.rows]
    else:
        cells = _mark_placeholders(_parse_column(table, columns[0]), reading.known.classes)
    cells, multi_label = _split_joined_labels(table.name, cells, reading)
    blank: tuple[()] | Unusable = UNLABELLED
    if multi_label:
        cells = _resolve_empty_labels(table, cells, columns, reading.known.classes)
        may_be_unannotated = annotation_tools.exports_unannotated_rows(table.columns)
        blank = PERHAPS_NONE if may_be_unannotated and not settings.multi_label else ()

    def classes(cell: ParsedLabel) -> tuple[str, ...] | Unusable:
        if isinstance(cell, Unusable):
            return cell
        return (tuple(cell) if isinstance(cell, list) else (cell,)) if cell else blank

    labels = list(map(classes, cells))
    is_declared = reading.known.multi_label is not None or settings.multi_label
    if multi_label and not (is_declared or settings.label_separator):
        _warn_if_single_label(table, labels)
    return labels, multi_label


def is_multi_label_column(table: Table, column: str) -> bool:
    """Return whether a column's cells are lists of labels, in any form."""
    cells = _parse_column(table, column)
    return any(isinstance(cell, list) for cell in cells) or bool(
        _detect_label_separator(cells, False, ())
    )


def is_flag(text: str) -> bool:
    return text.lower() in (*YES, *NO)


def are_flags(table: Table, column: str) -> bool:
    return all(is_flag(text) or text == "-1" for text in set(table.filled(column)))


def _parse_column(table: Table, column: str) -> list[ParsedLabel]:
    """Parse each cell of a label column into a name or a list of names."""
    cache: dict[str, ParsedLabel] = {}
    cells = []
    for row in table.rows:
        value = row.cells.get(column)
        try:
            if type(value) is str and value not in cache:
                cache[value] = _parse_label(value)
            cells.append(cache[value] if type(value) is str else _parse_label(value))
        except (TypeError, ValueError) as error:
            raise RnnError(
                f"{table.name}, row {row.number}: the label is a nested value. Expected a label, a "
                "list of labels, or a map from label to score."
            ) from error
    return _decode_multi_hot(cells)


def _parse_label(value: Any) -> ParsedLabel:
    """Parse one label cell: a name, a list, a 0/1 vector or a map of scores."""
    if isinstance(value, Unusable):
        return value
    if isinstance(value, str) and _BARE_VECTOR.fullmatch(value.strip()):
        return re.findall("[01]", value)
    match parse_printed(value):
        case {"choices": list(inner)} | {"cats": dict(inner)}:  # Label Studio's and spaCy's
            return _parse_label(inner)
        case [{"rating": number}] | [{"number": number}]:  # in Label Studio's CSV
            return _parse_label(number)
        case dict(scores):
            return _labels_from_scores(scores)
        case [{"label": _, "score": _}, *_] as scored:
            return _labels_from_scores({each["label"]: each["score"] for each in scored})
        case list(items):
            if any(isinstance(item, list | dict) for item in items):
                raise TypeError
            return [name for item in items if (name := cell_text(item).strip())]
        case other:
            return _parse_name(cell_text(other).strip())


def _parse_name(text: str) -> ParsedLabel:
    if text.startswith("__label__"):
        names = [name.strip(" ,;") for name in text.split("__label__")[1:]]
        return names if names[1:] else names[0]
    return ERROR_CELL if text in SHEET_ERRORS else text


def _labels_from_scores(scores: dict[Any, Any]) -> ParsedLabel:
    """Return the top label of a distribution, or else every label that scores 0.5 or more."""
    numbers = {str(name): float(score) for name, score in scores.items() if score is not None}
    if not numbers:
        return UNANNOTATED
    if abs(sum(numbers.values()) - 1) < 0.02:  # a distribution over classes has one winner
        return [max(numbers, key=numbers.__getitem__)]
    return [name for name, score in numbers.items() if score >= 0.5]


def _decode_multi_hot(cells: list[ParsedLabel]) -> list[ParsedLabel]:
    """Replace equal-length 0/1 vectors by the indices of their ones. Leave other labels alone."""
    filled = [cell for cell in cells if cell]
    widths = {len(cell) if isinstance(cell, list) else 0 for cell in filled}
    if not filled or max(widths) < 2 or not all(is_flag(item) for cell in filled for item in cell):
        return cells
    if len(widths) > 1:
        if max(widths) == 2:
            return cells  # the labels 0 and 1, alone and together
        raise RnnError(
            f"The 0/1 label vectors have different lengths: {format_list(sorted(widths))}."
        )
    return [
        [str(index) for index, item in enumerate(cell) if item.lower() in YES] if cell else cell
        for cell in cells
    ]


def _labels_from_flags(cells: dict[str, Any]) -> ParsedLabel:
    """Return a row's labels from one 0/1 column per label. -1 in all of them means unannotated."""
    texts = {name: cell_text(value).strip().lower() for name, value in cells.items()}
    if unusable := [value for value in cells.values() if isinstance(value, Unusable)]:
        return unusable[0]
    if {*texts.values()} == {"-1"}:
        return UNANNOTATED
    if all(is_flag(text) or not text for text in texts.values()):
        return [name for name, text in texts.items() if text in YES]
    return [cell_text(value).strip() for name, value in cells.items() if texts[name]]  # or names


def _mark_placeholders(cells: list[ParsedLabel], classes: Sequence[str]) -> list[ParsedLabel]:
    """Mark a rare "-" or "?" label as unusable. Beside "+", or on many rows, it is a class."""
    counts = Counter(cell for cell in cells if cell and isinstance(cell, str))
    marks = {name for name in counts if regex.fullmatch(r"\p{P}+", name) and name not in classes}
    are_rare = sum(counts[mark] for mark in marks) < RARE_PUNCTUATION * counts.total()
    if not (marks and are_rare) or any(name.startswith("+") for name in counts):
        return cells
    placeholder = Unusable.because(f"with only {format_list(sorted(marks))} for a label")
    return [placeholder if isinstance(cell, str) and cell in marks else cell for cell in cells]


def _split_joined_labels(
    source: str, cells: list[ParsedLabel], reading: ReadContext
) -> tuple[list[ParsedLabel], bool]:
    """Split cells such as "a;b" into lists, and return whether the data is multi-label."""
    settings = reading.settings
    several = reading.known.multi_label if settings.multi_label is None else settings.multi_label
    if several is False and not settings.label_separator:
        if any(isinstance(cell, list) and len({*cell}) > 1 for cell in cells):
            raise RnnError(f"{source}: some rows have several labels, but each must have one.")
        return cells, False
    separator = settings.label_separator or _detect_label_separator(
        cells, bool(several), reading.known.classes
    )
    if separator and not (settings.label_separator or several):
        log.info(
            "%s: %r joins several labels. If not, set data.multi_label=false.", source, separator
        )

    def split(cell: ParsedLabel) -> ParsedLabel:
        if not (separator and type(cell) is str):
            return cell
        return [name for part in cell.split(separator) if (name := part.strip())]

    cells = list(map(split, cells))
    return cells, bool(several) or any(isinstance(cell, list) for cell in cells)


def _detect_label_separator(
    cells: Sequence[ParsedLabel], known_to_be_several: bool, classes: Sequence[str]
) -> str | None:
    """Return the character that joins several labels in a cell, or None.

    A character counts if the pieces that it separates recur elsewhere, some of them alone.
    """
    if any(isinstance(cell, list) for cell in cells):
        return None
    values = {str(cell) for cell in cells if cell}
    are_numbers = all(re.fullmatch(r"[\d ]+", value) for value in values)
    for separator in f"{LABEL_SEPARATORS} " if are_numbers else LABEL_SEPARATORS:
        joined = [
            [part.strip() for part in value.split(separator)]
            for value in values
            if separator in value
        ]
        joined = [parts for parts in joined if all(parts)]
        uses = Counter(part for parts in joined for part in parts)
        recurring = sum(count + (part in values) > 1 for part, count in uses.items())
        if joined and (
            known_to_be_several or (uses.keys() & values and recurring >= 0.7 * len(uses))
        ):
            return separator
    # Names have spaces too, as "very good" beside "good", so nearly every word must be a label.
    words = {
        word for value in values if " " in value and value not in classes for word in value.split()
    }
    return " " if words and len(words & {*values, *classes}) >= 0.9 * len(words) else None


def _resolve_empty_labels(
    table: Table, cells: list[ParsedLabel], columns: list[str], classes: Sequence[str]
) -> list[ParsedLabel]:
    """Map the word for "no label" to [], and mark a `--pick` file's blank cells as unusable."""
    is_picked = annotation_tools.is_pick_file(table.columns)
    words_for_none = {NO_LABEL}
    if is_picked and "none" not in map(label_key, classes):
        words_for_none.add("none")
    result: list[ParsedLabel] = []
    for row, cell in zip(table.rows, cells, strict=True):
        names = cell if isinstance(cell, list) else [cell]
        if is_picked and is_blank(row.cells.get(name) for name in columns):
            result.append(NOT_FILLED_IN)
        elif len(names) == 1 and names[0].lower() in words_for_none:
            result.append([])
        else:
            result.append(cell)
    return result


def _warn_if_single_label(table: Table, labels: list[Any]) -> None:
    """Warn if the data counts as multi-label only because some rows have no label."""
    empty = [row.number for row, names in zip(table.rows, labels, strict=True) if names == ()]
    if empty and all(len(names) <= 1 for names in labels):
        log.warning(
            "%s: no row has several labels, but %s %s none (at %s), which makes this multi-label. "
            "If those are not annotated, --set data.multi_label=false leaves them out.",
            *(table.name, pluralize(len(empty), "row"), "have" if empty[1:] else "has"),
            format_list(empty, 5),
        )
