"""Writes predictions as they come: as a table for the terminal, as CSV or as JSON Lines."""

import csv
import math
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import click

from rnn_cli.cli.output import delimiter_for, open_output
from rnn_cli.cli.terminal import json_line, printable
from rnn_cli.data.identity import guarded
from rnn_cli.data.inputs import PAIR
from rnn_cli.errors import RnnError, shorten
from rnn_cli.inference.explanation import pieces
from rnn_cli.readers.table import cell_text
from rnn_cli.readers.unlabelled import FileRows, TextRows
from rnn_cli.tasks.base import Prediction
from rnn_cli.tasks.display import Column, Display, text_width

Cells = dict[str, Any]
TEXT_WIDTH = 100
TOP_WORDS = 5
# Backgrounds from the 256-colour palette, weakest first.
FOR_SHADES = (194, 157, 120, 46)
AGAINST_SHADES = (224, 217, 210, 203)
NOTE_SHADES = (153, 157, 222, 218, 183, 159, 229, 216)
ROW = Column("Row", lambda prediction: str(prediction["row"]), 7)


class Shown(NamedTuple):
    """What the predictions carry, which a header must know beforehand."""

    display: Display
    explanations: bool
    unsure: bool
    to_label: list[str]  # the label columns to fill in, for picked rows, which also have numbers


class Writer(ABC):
    def __init__(self, file: TextIO, shown: Shown) -> None:
        self.file = file
        self.shown = shown
        self.count = 0

    def write(self, rows: Sequence[Cells], predictions: Sequence[Prediction]) -> None:
        for cells, prediction in zip(rows, predictions, strict=True):
            self.count += 1
            self.write_one(cells, prediction)
        self.file.flush()

    @abstractmethod
    def write_one(self, cells: Cells, prediction: Prediction) -> None: ...


@contextmanager
def open_writer(out: Path | None, as_json: bool, rows: TextRows, shown: Shown) -> Iterator[Writer]:
    if out is None and as_json:
        yield JsonWriter(sys.stdout, shown._replace(to_label=[]), rows)
    elif out is None:
        yield TableWriter(sys.stdout, shown, rows)
    else:
        delimiter = delimiter_for(out, as_json)
        with open_output(out) as file:
            yield (
                CsvWriter(file, shown, rows, delimiter)
                if delimiter
                else JsonWriter(file, shown, rows)
            )


class JsonWriter(Writer):
    def __init__(self, file: TextIO, shown: Shown, rows: TextRows) -> None:
        super().__init__(file, shown)
        self.text_columns = rows.text_columns
        self.other_inputs = rows.other_inputs

    def write_one(self, cells: Cells, prediction: Prediction) -> None:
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
        self.file.write(json_line(prediction) + "\n")


class CsvWriter(Writer):
    def __init__(self, file: TextIO, shown: Shown, rows: TextRows, delimiter: str) -> None:
        super().__init__(file, shown)
        self.csv = csv.writer(file, delimiter=delimiter)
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
        self.csv.writerow(map(guarded, header))

    def write_one(self, cells: Cells, prediction: Prediction) -> None:
        if late := cells.keys() - self.copied:
            raise RnnError(
                f"Row {self.count} has the key '{late.pop()}', which the rows that gave the CSV "
                "header lack. Write a .jsonl file to keep it."
            )
        row = [cell_text(cells.get(name)) for name in self.copied]
        row += [column.cell(prediction) for column in self.added]
        self.csv.writerow(map(guarded, row))


class TableWriter(Writer):
    def __init__(self, file: TextIO, shown: Shown, rows: TextRows) -> None:
        super().__init__(file, shown)
        self.coloured = file.isatty()
        self.has_pairs = PAIR in rows.other_inputs
        self.columns = shown.display.terminal_columns()
        if isinstance(rows, FileRows):
            width = min(max(map(text_width, rows.by_file)), 40)
            self.columns.insert(0, Column("File", lambda found: found["file"], -width))
        if shown.unsure:
            self.columns += shown.display.unsure_columns(in_terminal=True)
        if shown.to_label:
            self.columns.append(ROW)
        self._write_line([column.title for column in self.columns], "Text")

    def write_one(self, cells: Cells, prediction: Prediction) -> None:
        row = [printable(column.cell(cells | prediction)) for column in self.columns]
        self._write_line(row, self._text(prediction) + self._pair(prediction))
        if "explanation" in prediction:
            words = f"{self.shown.display.explained(prediction)}: {_top_words(prediction)}"
            self._write_line([""] * len(self.columns), printable(words))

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

    def _write_line(self, cells: list[str], text: str) -> None:
        padded = []
        for cell, column in zip(cells, self.columns, strict=True):
            gap = " " * (abs(column.width) - text_width(cell))
            padded.append(cell + gap if column.width < 0 else gap + cell)
        self.file.write("  ".join([*padded, text]) + "\n")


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
