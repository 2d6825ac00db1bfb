"""Predictions as lines of text: a table for the terminal, CSV or JSON Lines."""

import csv
import math
import zlib
from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import click

from rnn_cli.cli.output import delimiter_for
from rnn_cli.cli.terminal import json_line, printable
from rnn_cli.data.identity import guarded
from rnn_cli.data.inputs import PAIR
from rnn_cli.errors import RnnError, shorten
from rnn_cli.inference.explanation import pieces
from rnn_cli.readers.table import Row, cell_text
from rnn_cli.readers.unlabelled import FileRows, TextRows
from rnn_cli.tasks.base import Prediction
from rnn_cli.tasks.display import Column, Display, text_width

TEXT_WIDTH = 100
TOP_WORDS = 5
# Backgrounds from the 256-colour palette, weakest first.
FOR_SHADES = (194, 157, 120, 46)
AGAINST_SHADES = (224, 217, 210, 203)
NOTE_SHADES = (153, 157, 222, 218, 183, 159, 229, 216)
ROW = Column("Row", lambda prediction: str(prediction["row"]), 7)


class Shown(NamedTuple):
    """What the predictions carry and how they are written, which a header must know beforehand."""

    display: Display
    explanations: bool
    unsure: bool
    to_label: list[str]  # the label columns to fill in, for picked rows, which also have numbers
    out: Path | None
    as_json: bool
    coloured: bool


class Format(ABC):
    header = ""

    @abstractmethod
    def line(self, row: Row, prediction: Prediction) -> str: ...


def format_for(shown: Shown, rows: TextRows) -> Format:
    if shown.out is None and shown.as_json:
        return JsonFormat(shown._replace(to_label=[]), rows)
    if shown.out is None:
        return TableFormat(shown, rows)
    delimiter = delimiter_for(shown.out, shown.as_json)
    return CsvFormat(shown, rows, delimiter) if delimiter else JsonFormat(shown, rows)


class JsonFormat(Format):
    def __init__(self, shown: Shown, rows: TextRows) -> None:
        self.shown = shown
        self.text_columns = rows.text_columns
        self.other_inputs = rows.other_inputs

    def line(self, row: Row, prediction: Prediction) -> str:
        cells = row.cells
        if self.shown.to_label:  # the guess must not pass for a label when the file is trained on
            for key in self.shown.display.answer_keys:
                prediction[f"predicted_{key}"] = prediction.pop(key)
            cells = dict.fromkeys(self.shown.to_label) | cells
        for name, value in cells.items():
            if [name] == self.text_columns == ["text"]:
                continue
            while name in prediction and self.other_inputs.get(name) != name:
                name = f"input_{name}"
            not_json = isinstance(value, float) and not math.isfinite(value)
            prediction[name] = None if not_json else value
        return json_line(prediction) + "\n"


class _Echo:
    """A file that hands back what it is given, which `writerow` then returns."""

    write = str


class CsvFormat(Format):
    def __init__(self, shown: Shown, rows: TextRows, delimiter: str) -> None:
        self.csv = csv.writer(_Echo(), delimiter=delimiter)
        self.copied = list(dict.fromkeys([*rows.columns, *shown.to_label]))
        self.added = shown.display.file_columns()
        # Only on request, so that a plain file keeps the columns that programs count on.
        if shown.explanations:
            self.added.append(Column("top_words", _top_words))
        if shown.unsure:
            self.added += shown.display.unsure_columns(in_terminal=False)
        if shown.to_label:
            self.added.append(ROW._replace(title="row"))
        self.added.sort(key=lambda column: column.is_last)
        header = list(self.copied)
        for column in self.added:
            name = column.title
            while name in header:
                name = f"new_{name}"
            header.append(name)
        self.header = self.csv.writerow(map(guarded, header))

    def line(self, row: Row, prediction: Prediction) -> str:
        cells = row.cells
        if late := cells.keys() - self.copied:
            raise RnnError(
                f"Row {row.number} has the key '{late.pop()}', which the rows that gave the CSV "
                "header lack. Write a .jsonl file to keep it."
            )
        written = [cell_text(cells.get(name)) for name in self.copied]
        written += [column.cell(prediction) for column in self.added]
        return self.csv.writerow(map(guarded, written))


class TableFormat(Format):
    def __init__(self, shown: Shown, rows: TextRows) -> None:
        self.shown = shown
        self.coloured = shown.coloured
        self.has_pairs = PAIR in rows.other_inputs
        self.columns = shown.display.terminal_columns()
        if isinstance(rows, FileRows):
            width = min(max(map(text_width, rows.by_file)), 40)
            self.columns.insert(0, Column("File", lambda found: found["file"], -width))
        if shown.unsure:
            self.columns += shown.display.unsure_columns(in_terminal=True)
        if shown.to_label:
            self.columns.append(ROW)
        self.header = self._aligned([column.title for column in self.columns], "Text")

    def line(self, row: Row, prediction: Prediction) -> str:
        cells = [printable(column.cell(row.cells | prediction)) for column in self.columns]
        line = self._aligned(cells, self._text(prediction) + self._pair(prediction))
        if "explanation" not in prediction:
            return line
        words = f"{self.shown.display.explained(prediction)}: {_top_words(prediction)}"
        return line + self._aligned([""] * len(self.columns), printable(words))

    def _text(self, prediction: Prediction) -> str:
        text = prediction["text"]
        if (parts := self.shown.display.pieces(prediction)) is not None:
            return "".join(noted(printable(part), note, self.coloured) for part, note in parts)
        if "explanation" not in prediction:
            return printable(shorten(text, TEXT_WIDTH))
        if not self.coloured:
            return printable(text)
        weighed = pieces(text, prediction["explanation"], self.shown.display.strong_weight)
        return "".join(_shaded(printable(part), weight) for part, weight in weighed)

    def _pair(self, prediction: Prediction) -> str:
        if not self.has_pairs:
            return ""
        second = {"text": prediction[PAIR]}
        if "pair_explanation" in prediction:
            second["explanation"] = prediction["pair_explanation"]
        return f"  ‖  {self._text(second)}"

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
    words = prediction["explanation"] + prediction.get("pair_explanation", [])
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
