"""A column of cells into labels: names, lists, 0/1 vectors, scores, or names joined by a mark."""

import ast
import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rnn_cli.errors import RnnError, listing
from rnn_cli.readers.table import ERROR_CELL, UNANNOTATED, Unusable, cell_text

# A cell is a name ("" for none), a list of names, or `Unusable`.
Cell = str | list[str]
MARKS = "|;,#、，；\n"
YES = ("1", "1.", "1.0", "true")
NO = ("0", "0.", "0.0", "false")
SHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"}
LONGEST_PRINTED = 100_000
# A list of quoted labels or of numbers, as JSON, Python or NumPy prints it into a cell.
_ITEM = r"""'([^']*)'|"([^"]*)"|(-?\d+(?:\.\d*)?|True|False|true|false)"""
_PRINTED_LIST = re.compile(rf"\[(?>\s*(?:{_ITEM})\s*,?)*\s*\]")
_BARE_VECTOR = re.compile(r"[01](?:[ ,;|]+[01]){2,}")


def parsed_cells(values: Sequence[Any]) -> list[Cell]:
    """Raises TypeError with a cell's place, if it is a nested value of no known kind."""
    known: dict[str, Cell] = {}
    cells = []
    for place, value in enumerate(values):
        try:
            if type(value) is not str:
                cells.append(_parsed(value))
            else:
                cells.append(
                    known[value] if value in known else known.setdefault(value, _parsed(value))
                )
        except (TypeError, ValueError) as error:
            raise TypeError(place) from error
    return _by_position(cells)


def _parsed(value: Any) -> Cell:
    if isinstance(value, Unusable):
        return value
    match unprinted(value.strip()) if isinstance(value, str) else value:
        case {"choices": list(inner)} | {"cats": dict(inner)}:  # Label Studio's and spaCy's
            return _parsed(inner)
        case [{"rating": number}] | [{"number": number}]:  # in Label Studio's CSV
            return _parsed(number)
        case dict(scores):
            return _likely(scores)
        case [{"label": _, "score": _}, *_] as scored:
            return _likely({each["label"]: each["score"] for each in scored})
        case list(items):
            if any(isinstance(item, list | dict) for item in items):
                raise TypeError
            return [name for item in items if (name := cell_text(item).strip())]
        case other:
            return _named(cell_text(other).strip())


def unprinted(text: str) -> Any:
    """A list or an object that was printed into a cell; else the text."""
    if _PRINTED_LIST.fullmatch(text):
        with suppress(ValueError):
            return json.loads(text)
        return ["".join(groups) for groups in re.findall(_ITEM, text)]
    if text.startswith(("{", "[{", "[[", "[(")) and len(text) < LONGEST_PRINTED:
        for parse in (json.loads, ast.literal_eval):  # the second reads values, and runs nothing
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return sorted(found) if isinstance(found := parse(text), set) else found
    return re.findall("[01]", text) if _BARE_VECTOR.fullmatch(text) else text


def _named(text: str) -> Cell:
    if text.startswith("__label__"):
        names = [name.strip(" ,;") for name in text.split("__label__")[1:]]
        return names if names[1:] else names[0]
    return ERROR_CELL if text in SHEET_ERRORS else text


def _likely(scores: dict[Any, Any]) -> Cell:
    numbers = {str(name): float(score) for name, score in scores.items() if score is not None}
    if not numbers:
        return UNANNOTATED
    if abs(sum(numbers.values()) - 1) < 0.02:  # a distribution over classes has one winner
        return [max(numbers, key=numbers.__getitem__)]
    return [name for name, score in numbers.items() if score >= 0.5]


def _by_position(cells: list[Cell]) -> list[Cell]:
    """Lists that are all as long, and hold only 0 and 1, mark labels and do not name them."""
    filled = [cell for cell in cells if cell]
    widths = {len(cell) if isinstance(cell, list) else 0 for cell in filled}
    if not filled or max(widths) < 2 or not all(is_flag(item) for cell in filled for item in cell):
        return cells
    if len(widths) > 1:
        if max(widths) == 2:
            return cells  # the labels 0 and 1, alone and together
        raise RnnError(f"The 0/1 label vectors have different lengths: {listing(sorted(widths))}.")
    return [
        [str(place) for place, item in enumerate(cell) if item.lower() in YES] if cell else cell
        for cell in cells
    ]


def is_flag(text: str) -> bool:
    return text.lower() in (*YES, *NO)


def flagged(cells: dict[str, Any]) -> Cell:
    """From a 0/1 column for each label. -1 in all of them marks a row that was never labelled."""
    texts = {name: cell_text(value).strip().lower() for name, value in cells.items()}
    if unusable := [value for value in cells.values() if isinstance(value, Unusable)]:
        return unusable[0]
    if {*texts.values()} == {"-1"}:
        return UNANNOTATED
    if all(is_flag(text) or not text for text in texts.values()):
        return [name for name, text in texts.items() if text in YES]
    return [cell_text(value).strip() for name, value in cells.items() if texts[name]]  # or names


def joining_mark(
    cells: Sequence[Cell], known_to_be_several: bool, classes: Sequence[str]
) -> str | None:
    """A mark joins labels if what it parts occurs elsewhere too, and some of that alone."""
    if any(isinstance(cell, list) for cell in cells):
        return None
    values = {str(cell) for cell in cells if cell}
    are_numbers = all(re.fullmatch(r"[\d ]+", value) for value in values)
    for mark in f"{MARKS} " if are_numbers else MARKS:
        joined = [[part.strip() for part in value.split(mark)] for value in values if mark in value]
        joined = [parts for parts in joined if all(parts)]
        uses = Counter(part for parts in joined for part in parts)
        recurring = sum(count + (part in values) > 1 for part, count in uses.items())
        if joined and (
            known_to_be_several or (uses.keys() & values and recurring >= 0.7 * len(uses))
        ):
            return mark
    # Names have spaces too, as "very good" beside "good", so nearly every word must be a label.
    words = {
        word for value in values if " " in value and value not in classes for word in value.split()
    }
    return " " if words and len(words & {*values, *classes}) >= 0.9 * len(words) else None
