"""Turns a chunk of input rows into lines of output, and `--text` options into rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rnn_cli.cli.predictions import Shown, format_for
from rnn_cli.data.schema import PAIR, TEXT, Dialect, Schema
from rnn_cli.errors import RnnError, RowError, command_line, listing
from rnn_cli.inference.notices import Notices
from rnn_cli.inference.predictor import Asked, SavedPredictor
from rnn_cli.readers.table import Row, name_key
from rnn_cli.readers.unlabelled import NewRows


class Answered(NamedTuple):
    lines: list[Any]
    notices: Notices


@dataclass(frozen=True)
class Answerer:
    """It runs in whichever process is free."""

    predictor: SavedPredictor
    asked: Asked
    shown: Shown

    def __call__(self, chunk: NewRows) -> Answered:
        rows = list(chunk.rows)
        notices = Notices()
        try:
            predictions = self.predictor.predictions(chunk.inputs(), self.asked, notices)
        except RowError as error:
            row = rows[error.place]
            where = f"{row.file}, row" if row.file else "Row"
            raise RnnError(f"{where} {row.number:,}: {error.problem}") from None
        if self.shown.to_label:
            for row, prediction in zip(rows, predictions, strict=True):
                prediction["row"] = row.number
        line = format_for(self.shown, chunk.schema).line
        return Answered(list(map(line, rows, predictions)), notices)


def typed_rows(
    texts: Sequence[str],
    pairs: Sequence[str],
    cells: dict[str, str],
    schema: Schema,
    dialect: Dialect,
) -> NewRows:
    """Those that `--text`, `--pair` and `--column` give."""
    pair = schema.names("pair")
    if pairs and not pair:
        raise RnnError("This model reads single texts, so it takes no --pair.")
    if pair and len(pairs) != len(texts):
        raise RnnError(f"This model also reads {pair[0]!r}. Give a --pair for each --text.")

    columns = schema.with_role("input")
    keys = {name_key(name): c.key for c in columns for name in (c.name, c.key)}
    if unknown := [name for name in cells if name_key(name) not in keys]:
        known = listing(schema.names("input"), 20) or "no column"
        raise RnnError(f"--column: this model reads {known}, and not {listing(unknown)}.")
    given = {keys[name_key(name)]: cell for name, cell in cells.items()}
    if missing := [column.name for column in columns if column.key not in given]:
        option = command_line("--column", f"{missing[0]}=VALUE")
        raise RnnError(
            f"This model also reads {listing(missing, 20)}. Add {option}. VALUE may be blank."
        )

    shared = {column.key: given[column.key] for column in columns}
    seconds = [{PAIR: second} for second in pairs] or [{}] * len(texts)
    records = [{TEXT: text} | second | shared for text, second in zip(texts, seconds, strict=True)]
    rows = [Row(*numbered) for numbered in enumerate(records, 1)]
    return NewRows(schema.input_keys, rows, schema.by_keys(), dialect)
