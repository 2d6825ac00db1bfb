"""Turns a chunk of input rows into lines of output, and `--text` options into rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rnn_cli.cli.formats import OutputLayout, format_for
from rnn_cli.data.schema import PAIR, TEXT, Dialect, Schema
from rnn_cli.errors import RnnError, command_line, format_list
from rnn_cli.inference.input_warnings import InputWarnings
from rnn_cli.inference.predictor import PredictOptions, SavedPredictor
from rnn_cli.readers.table import Row, name_key
from rnn_cli.readers.unlabelled import NewRows


class ChunkResult(NamedTuple):
    lines: list[Any]
    input_warnings: InputWarnings


@dataclass(frozen=True)
class ChunkPredictor:
    """Predicts and formats one chunk, in whichever process is free."""

    predictor: SavedPredictor
    options: PredictOptions
    layout: OutputLayout

    def __call__(self, chunk: NewRows) -> ChunkResult:
        """Predict a chunk of rows, and format each prediction as a line of output."""
        rows = list(chunk.rows)
        input_warnings = InputWarnings()
        predictions = self.predictor.predict_inputs(chunk.inputs(), self.options, input_warnings)
        if self.layout.to_label:
            for row, prediction in zip(rows, predictions, strict=True):
                prediction["row"] = row.number
        line = format_for(self.layout, chunk.schema).line
        return ChunkResult(list(map(line, rows, predictions)), input_warnings)


def rows_from_options(
    texts: Sequence[str],
    pairs: Sequence[str],
    cells: dict[str, str],
    schema: Schema,
    dialect: Dialect,
) -> NewRows:
    """Build input rows from the `--text`, `--pair` and `--column` options."""
    pair = schema.names("pair")
    if pairs and not pair:
        raise RnnError("This model reads single texts, so it takes no --pair.")
    if pair and len(pairs) != len(texts):
        raise RnnError(f"This model also reads {pair[0]!r}. Give a --pair for each --text.")

    columns = schema.with_role("input")
    keys = {name_key(name): c.key for c in columns for name in (c.name, c.key)}
    if unknown := [name for name in cells if name_key(name) not in keys]:
        expected = format_list(schema.names("input"), 20) or "no column"
        raise RnnError(f"--column: this model reads {expected}, and not {format_list(unknown)}.")
    given = {keys[name_key(name)]: cell for name, cell in cells.items()}
    if missing := [column.name for column in columns if column.key not in given]:
        option = command_line("--column", f"{missing[0]}=VALUE")
        raise RnnError(
            f"This model also reads {format_list(missing, 20)}. Add {option}. VALUE may be blank."
        )

    shared = {column.key: given[column.key] for column in columns}
    seconds = [{PAIR: second} for second in pairs] or [{}] * len(texts)
    records = [{TEXT: text} | second | shared for text, second in zip(texts, seconds, strict=True)]
    rows = [Row(*numbered) for numbered in enumerate(records, 1)]
    return NewRows(schema.input_keys, rows, schema.by_keys(), dialect)
