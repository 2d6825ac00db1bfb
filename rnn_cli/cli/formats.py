"""Predictions as lines of text: a table for the terminal, CSV or JSON Lines."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from rnn_cli.cli.output import MakeLine, line_formatter
from rnn_cli.cli.terminal import json_line, printable
from rnn_cli.cli.workbook import Number
from rnn_cli.data.schema import PAIR, TEXT, Schema
from rnn_cli.errors import RnnError, shorten
from rnn_cli.inference.explanation import weighted_segments
from rnn_cli.inference.joint import NOT_APPLICABLE
from rnn_cli.readers.table import Row
from rnn_cli.tasks.base import Prediction
from rnn_cli.tasks.formatter import OutputColumn, ResultFormatter, text_width

TEXT_WIDTH = 100
TOP_WORDS = 5
# Backgrounds from the 256-colour palette, weakest first.
FOR_SHADES = (194, 157, 120, 46)
AGAINST_SHADES = (224, 217, 210, 203)
NOTE_SHADES = (153, 157, 222, 218, 183, 159, 229, 216)
ROW = OutputColumn("Row", lambda prediction: str(prediction["row"]), 7, is_number=True)


class OutputLayout(NamedTuple):
    """What the predictions carry and how they are written, which a header must know beforehand."""

    formatter: ResultFormatter | dict[str, ResultFormatter]  # or one for each target
    columns: list[str]  # of the input
    file_width: int  # 0 unless each row names its file
    explanations: bool
    unsure: bool
    to_label: list[str]  # the label columns to fill in, for picked rows, which also have numbers
    out: Path | None
    as_json: bool
    coloured: bool


class OutputFormat(ABC):
    header: Sequence[Any] = ()  # its lines

    @abstractmethod
    def line(self, row: Row, prediction: Prediction) -> Any: ...


def format_for(layout: OutputLayout, schema: Schema) -> OutputFormat:
    """Choose the output format. `schema` has the names that the rows give their columns."""
    if layout.out is None and layout.as_json:
        return JsonFormat(layout._replace(to_label=[]), schema)
    if layout.out is None:
        return TableFormat(layout)
    make_line = line_formatter(layout.out, layout.as_json)
    return FileFormat(layout, make_line) if make_line else JsonFormat(layout, schema)


def _output_columns(layout: OutputLayout, in_terminal: bool) -> Iterator[OutputColumn]:
    """Yield the prediction columns. Those of several targets are named after them."""
    if not isinstance(layout.formatter, dict):
        yield from _columns_of(layout.formatter, layout, in_terminal)
        return
    for target, formatter in layout.formatter.items():
        for index, column in enumerate(_columns_of(formatter, layout, in_terminal)):
            yield _column_for_target(column, target, index, in_terminal)


def _columns_of(
    formatter: ResultFormatter, layout: OutputLayout, in_terminal: bool
) -> list[OutputColumn]:
    columns = formatter.columns(in_terminal)
    # Only on request, so that a plain file keeps the columns that programs count on.
    if layout.explanations and not in_terminal:
        columns.append(OutputColumn("top_words", _top_words))
    if layout.unsure:
        columns += formatter.columns(in_terminal, for_threshold=True)
    return columns


def _column_for_target(
    column: OutputColumn, target: str, index: int, in_terminal: bool
) -> OutputColumn:
    """Adapt a column to read one target's prediction, and name it after that target."""

    def cell(prediction: Prediction) -> str:
        target_prediction = prediction | prediction["targets"][target]
        if target_prediction.get("label", "") is None:  # it does not apply
            if not index:
                return "-" if in_terminal else ""
            if "probabilities" in target_prediction and "labels" not in target_prediction:
                target_prediction["label"] = NOT_APPLICABLE
            elif column.title.lower() not in ("confidence", "unsure", ""):
                return ""
        return column.cell({"unsure": False} | target_prediction)

    title = f"{target}_{column.title}" if index else f"predicted_{target}"
    if in_terminal:
        title = column.title if index else target
        column = column._replace(
            width=int(math.copysign(max(abs(column.width), text_width(title)), column.width))
        )
    return column._replace(title=title, cell=cell)


class JsonFormat(OutputFormat):
    def __init__(self, layout: OutputLayout, schema: Schema) -> None:
        self.layout = layout
        self.keys = {column.name: column.key for column in schema.with_role("input")}
        # These are in the prediction already, under their own names.
        self.already_included = {PAIR} & {*schema.names("pair")}
        self.already_included |= {TEXT} if schema.names("text") == [TEXT] else set()

    def line(self, row: Row, prediction: Prediction) -> str:
        """Format a prediction, with the row's other cells, as a line of JSON."""
        cells = _with_file(row)
        if self.layout.to_label and isinstance(self.layout.formatter, ResultFormatter):
            # The prediction must not pass for a label when the file is trained on.
            for key in self.layout.formatter.label_keys:
                prediction[f"predicted_{key}"] = prediction.pop(key)
            cells = dict.fromkeys(self.layout.to_label) | cells
        for name, value in cells.items():
            if name in self.already_included:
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


class FileFormat(OutputFormat):
    """CSV, or the rows of a workbook."""

    def __init__(self, layout: OutputLayout, make_line: MakeLine) -> None:
        """Build the header: the input's columns, and then the prediction's under unused names."""
        self.make_line = make_line
        columns = (
            ["file", *map(_beside_file, layout.columns)] if layout.file_width else layout.columns
        )
        self.copied = list(dict.fromkeys([*columns, *layout.to_label]))
        self.added = list(_output_columns(layout, in_terminal=False))
        if layout.to_label:
            self.added.append(ROW._replace(title="row"))
        header = list(self.copied)
        for column in self.added:
            name = column.title
            while name in header:
                name = f"new_{name}"
            header.append(name)
        self.header = [make_line(header)]

    def line(self, row: Row, prediction: Prediction) -> Any:
        """Format the row's own cells and its prediction as one row of the table."""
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


class TableFormat(OutputFormat):
    def __init__(self, layout: OutputLayout) -> None:
        """Choose the terminal's columns, and build the header line."""
        self.layout = layout
        self.coloured = layout.coloured
        self.columns = list(_output_columns(layout, in_terminal=True))
        if width := min(layout.file_width, 40):
            self.columns.insert(
                0, OutputColumn("File", lambda prediction: prediction["file"], -width)
            )
        if layout.to_label:
            self.columns.append(ROW)
        self.header = [self._aligned([printable(column.title) for column in self.columns], "Text")]

    def line(self, row: Row, prediction: Prediction) -> str:
        """Format a prediction as an aligned line, with any explanation beneath it."""
        cells = [printable(column.cell(prediction | {"file": row.file})) for column in self.columns]
        predictions = self._by_target(prediction)
        # The text is shown as the first target that marks anything in it would show it.
        _, formatter, target_prediction = min(
            predictions, key=lambda each: each[1].annotate(each[2]) is None
        )
        line = self._aligned(
            cells,
            self._text(formatter, target_prediction) + self._pair(formatter, target_prediction),
        )
        for prefix, formatter, target_prediction in predictions:
            if "explanation" in target_prediction:
                legend = formatter.explanation_legend(target_prediction)
                words = f"{prefix}{legend}: {_top_words(target_prediction)}"
                line += self._aligned([""] * len(self.columns), printable(words))
        return line

    def _by_target(self, prediction: Prediction) -> list[tuple[str, ResultFormatter, Prediction]]:
        """Return each target's prefix for a line, its formatter and its prediction."""
        formatter = self.layout.formatter
        if not isinstance(formatter, dict):
            return [("", formatter, prediction)]
        targets = prediction["targets"].items()
        return [(f"{name} ", formatter[name], prediction | keys) for name, keys in targets]

    def _text(self, formatter: ResultFormatter, prediction: Prediction) -> str:
        """Format the text, with its entities or its words' weights marked."""
        text = prediction["text"]
        if (parts := formatter.annotate(prediction)) is not None:
            return "".join(
                format_segment(printable(part), note, self.coloured) for part, note in parts
            )
        if "explanation" not in prediction:
            return printable(shorten(text, TEXT_WIDTH))
        if not self.coloured:
            return printable(text)
        weighed = weighted_segments(text, prediction["explanation"], formatter.strong_weight)
        return "".join(_shaded(printable(part), weight) for part, weight in weighed)

    def _pair(self, formatter: ResultFormatter, prediction: Prediction) -> str:
        if PAIR not in prediction:
            return ""
        second = {"text": prediction[PAIR]}
        if "pair_explanation" in prediction:
            second["explanation"] = prediction["pair_explanation"]
        return f"  ‖  {self._text(formatter, second)}"

    def _aligned(self, cells: list[str], text: str) -> str:
        padded = []
        for cell, column in zip(cells, self.columns, strict=True):
            gap = " " * (abs(column.width) - text_width(cell))
            padded.append(cell + gap if column.width < 0 else gap + cell)
        return "  ".join([*padded, text]) + "\n"


def format_segment(piece: str, note: str | None, coloured: bool) -> str:
    """Format a segment of a text, such as an entity, with its note."""
    if note is None:
        return piece
    if not coloured:
        return f"[{piece}]({printable(note)})"
    shade = NOTE_SHADES[zlib.crc32(note.split()[0].encode(errors="ignore")) % len(NOTE_SHADES)]
    shown_note = click.style(f" {printable(note)} ", fg=238, bg=shade, italic=True)
    return click.style(f" {piece} ", fg=16, bg=shade) + shown_note


def _top_words(prediction: Prediction) -> str:
    """List the words and cells with the largest weights in an explanation."""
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
