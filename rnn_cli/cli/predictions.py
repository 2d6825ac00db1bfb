"""Predictions as lines of text: a table for the terminal, CSV or JSON Lines."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from rnn_cli.cli.output import MakeLine, Number, table_line
from rnn_cli.cli.terminal import json_line, printable
from rnn_cli.data.schema import PAIR, TEXT, Schema
from rnn_cli.errors import RnnError, shorten
from rnn_cli.inference.explanation import pieces
from rnn_cli.readers.table import Row
from rnn_cli.tasks.base import Prediction
from rnn_cli.tasks.display import Column, Display, text_width

TEXT_WIDTH = 100
TOP_WORDS = 5
# Backgrounds from the 256-colour palette, weakest first.
FOR_SHADES = (194, 157, 120, 46)
AGAINST_SHADES = (224, 217, 210, 203)
NOTE_SHADES = (153, 157, 222, 218, 183, 159, 229, 216)
ROW = Column("Row", lambda prediction: str(prediction["row"]), 7, is_number=True)


class Shown(NamedTuple):
    """What the predictions carry and how they are written, which a header must know beforehand."""

    displays: dict[str, Display]  # by target. A lone one has no name
    columns: list[str]  # of the input
    file_width: int  # 0 unless each row names its file
    explanations: bool
    unsure: bool
    to_label: list[str]  # the label columns to fill in, for picked rows, which also have numbers
    out: Path | None
    as_json: bool
    coloured: bool


class Format(ABC):
    header: Sequence[Any] = ()  # its lines

    @abstractmethod
    def line(self, row: Row, prediction: Prediction) -> Any: ...


def format_for(shown: Shown, schema: Schema) -> Format:
    """`schema` has the names that the rows give their columns."""
    if shown.out is None and shown.as_json:
        return JsonFormat(shown._replace(to_label=[]), schema)
    if shown.out is None:
        return TableFormat(shown)
    make_line = table_line(shown.out, shown.as_json)
    return FileFormat(shown, make_line) if make_line else JsonFormat(shown, schema)


def _columns(shown: Shown, in_terminal: bool) -> Iterator[Column]:
    """Those of several targets are named after them."""
    for target, display in shown.displays.items():
        columns = display.columns(in_terminal)
        # Only on request, so that a plain file keeps the columns that programs count on.
        if shown.explanations and not in_terminal:
            columns.append(Column("top_words", _top_words))
        if shown.unsure:
            columns += display.columns(in_terminal, for_threshold=True)
        for place, column in enumerate(columns):
            yield _of_target(column, target, place, in_terminal) if target else column


def _of_target(column: Column, target: str, place: int, in_terminal: bool) -> Column:
    def cell(prediction: Prediction) -> str:
        answer = prediction | prediction["targets"][target]
        if answer.get("label", "") is None and column.title.lower() not in (
            "confidence",
            "unsure",
            "",
        ):
            return "-" * (in_terminal and not place)  # it does not apply
        return column.cell({"unsure": False} | answer)

    title = f"{target}_{column.title}" if place else f"predicted_{target}"
    if in_terminal:
        title = column.title if place else target
        column = column._replace(
            width=int(math.copysign(max(abs(column.width), text_width(title)), column.width))
        )
    return column._replace(title=title, cell=cell)


class JsonFormat(Format):
    def __init__(self, shown: Shown, schema: Schema) -> None:
        self.shown = shown
        self.keys = {column.name: column.key for column in schema.with_role("input")}
        # These are in the prediction already, under their own names.
        self.answered = {PAIR} & {*schema.names("pair")}
        self.answered |= {TEXT} if schema.names("text") == [TEXT] else set()

    def line(self, row: Row, prediction: Prediction) -> str:
        cells = _with_file(row)
        if self.shown.to_label:  # the guess must not pass for a label when the file is trained on
            for key in self.shown.displays[""].answer_keys:
                prediction[f"predicted_{key}"] = prediction.pop(key)
            cells = dict.fromkeys(self.shown.to_label) | cells
        for name, value in cells.items():
            if name in self.answered:
                continue
            if name in self.keys:
                name = self.keys[name]
            else:
                while name in prediction or name == "unread":
                    name = f"input_{name}"
            not_json = isinstance(value, float) and not math.isfinite(value)
            prediction[name] = None if not_json else value
        return json_line(prediction) + "\n"


def _with_file(row: Row) -> dict[str, Any]:
    if row.file is None:
        return row.cells
    return {"file": row.file} | {_beside_file(name): cell for name, cell in row.cells.items()}


def _beside_file(name: str) -> str:
    return "input_file" if name == "file" else name


class FileFormat(Format):
    """CSV, or the rows of a workbook."""

    def __init__(self, shown: Shown, make_line: MakeLine) -> None:
        self.make_line = make_line
        columns = ["file", *map(_beside_file, shown.columns)] if shown.file_width else shown.columns
        self.copied = list(dict.fromkeys([*columns, *shown.to_label]))
        self.added = list(_columns(shown, in_terminal=False))
        if shown.to_label:
            self.added.append(ROW._replace(title="row"))
        header = list(self.copied)
        for column in self.added:
            name = column.title
            while name in header:
                name = f"new_{name}"
            header.append(name)
        self.header = [make_line(header)]

    def line(self, row: Row, prediction: Prediction) -> Any:
        cells = _with_file(row)
        if late := cells.keys() - self.copied:
            raise RnnError(
                f"Row {row.number} has the key '{late.pop()}', which the rows that gave the CSV "
                "header lack. Write a .jsonl file to keep it."
            )
        added = (
            Number(c.cell(prediction)) if c.is_number else c.cell(prediction) for c in self.added
        )
        return self.make_line([*map(cells.get, self.copied), *added])


class TableFormat(Format):
    def __init__(self, shown: Shown) -> None:
        self.shown = shown
        self.coloured = shown.coloured
        self.columns = list(_columns(shown, in_terminal=True))
        if width := min(shown.file_width, 40):
            self.columns.insert(0, Column("File", lambda found: found["file"], -width))
        if shown.to_label:
            self.columns.append(ROW)
        self.header = [self._aligned([printable(column.title) for column in self.columns], "Text")]

    def line(self, row: Row, prediction: Prediction) -> str:
        cells = [printable(column.cell(prediction | {"file": row.file})) for column in self.columns]
        by_target = prediction.get("targets", {"": {}})
        answers = [(t, self.shown.displays[t], prediction | own) for t, own in by_target.items()]
        # The text is shown as the first target that marks anything in it would show it.
        _, display, answer = min(answers, key=lambda each: each[1].pieces(each[2]) is None)
        line = self._aligned(cells, self._text(display, answer) + self._pair(display, answer))
        for target, display, answer in answers:
            if "explanation" in answer:
                words = f"{target} {display.explained(answer)}: {_top_words(answer)}".lstrip()
                line += self._aligned([""] * len(self.columns), printable(words))
        return line

    def _text(self, display: Display, prediction: Prediction) -> str:
        text = prediction["text"]
        if (parts := display.pieces(prediction)) is not None:
            return "".join(noted(printable(part), note, self.coloured) for part, note in parts)
        if "explanation" not in prediction:
            return printable(shorten(text, TEXT_WIDTH))
        if not self.coloured:
            return printable(text)
        weighed = pieces(text, prediction["explanation"], display.strong_weight)
        return "".join(_shaded(printable(part), weight) for part, weight in weighed)

    def _pair(self, display: Display, prediction: Prediction) -> str:
        if PAIR not in prediction:
            return ""
        second = {"text": prediction[PAIR]}
        if "pair_explanation" in prediction:
            second["explanation"] = prediction["pair_explanation"]
        return f"  ‖  {self._text(display, second)}"

    def _aligned(self, cells: list[str], text: str) -> str:
        padded = []
        for cell, column in zip(cells, self.columns, strict=True):
            gap = " " * (abs(column.width) - text_width(cell))
            padded.append(cell + gap if column.width < 0 else gap + cell)
        return "  ".join([*padded, text]) + "\n"


def noted(piece: str, note: str | None, coloured: bool) -> str:
    """A stretch of a text, such as an entity, with its note."""
    if note is None:
        return piece
    if not coloured:
        return f"[{piece}]({printable(note)})"
    shade = NOTE_SHADES[zlib.crc32(note.split()[0].encode(errors="ignore")) % len(NOTE_SHADES)]
    shown_note = click.style(f" {printable(note)} ", fg=238, bg=shade, italic=True)
    return click.style(f" {piece} ", fg=16, bg=shade) + shown_note


def _top_words(prediction: Prediction) -> str:
    words = prediction.get("explanation", []) + prediction.get("pair_explanation", [])
    words += [
        {"token": f"{each['column']}={shorten(each['value'], 20)}", "weight": each["weight"]}
        for each in prediction.get("column_explanation", ())
    ]
    strongest = sorted(words, key=lambda word: -abs(word["weight"]))
    return ", ".join(f"{word['token']} {word['weight']:+.2f}" for word in strongest[:TOP_WORDS])


def _shaded(text: str, weight: float) -> str:
    if abs(weight) < 0.1:
        return text
    shades = FOR_SHADES if weight > 0 else AGAINST_SHADES
    return click.style(text, fg=16, bg=shades[min(int(abs(weight) * len(shades)), len(shades) - 1)])
