"""All that `rnn predict` does with a chunk of rows, in whichever process is free."""

import select
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from rnn_cli.cli.predictions import Shown, format_for
from rnn_cli.inference.predictor import Predictor
from rnn_cli.inference.strangeness import FamiliarityFloor
from rnn_cli.readers.table import Row
from rnn_cli.readers.unlabelled import TextRows

CHUNK_CHARACTERS = 3_000_000


class Answered(NamedTuple):
    lines: str
    rows: int
    empty_rows: int
    familiarity: FamiliarityFloor | None  # with the counts of these rows alone


@dataclass(frozen=True)
class Answerer:
    predictor: Predictor
    layout: TextRows  # where a row has its inputs
    shown: Shown
    sure_from: float | None
    threshold: float | None

    def __call__(self, rows: list[Row]) -> Answered:
        predictor = self.predictor
        if predictor.familiarity_floor:
            predictor.familiarity_floor = replace(predictor.familiarity_floor)  # counts from 0
        inputs = self.layout.inputs_of(rows)
        predictions = predictor.predict(
            inputs, self.shown.explanations, min_confidence=self.sure_from, threshold=self.threshold
        )
        if self.shown.to_label:
            for row, prediction in zip(rows, predictions, strict=True):
                prediction["row"] = row.number
        lines = map(format_for(self.shown, self.layout).line, rows, predictions)
        empty = 0 if inputs.side_columns else sum(not text.strip() for text in inputs.texts)
        return Answered("".join(lines), len(rows), empty, predictor.familiarity_floor)


def in_chunks(inputs: TextRows, most: int, piped: bool) -> Iterator[list[Row]]:
    """Large enough to be fast, small enough for flat memory, and cut short when a pipe pauses."""
    rows = []
    characters = 0
    for row in inputs.rows:
        rows.append(row)
        characters += len(inputs.text_of(row))
        if len(rows) == most or characters > CHUNK_CHARACTERS or (piped and _pipe_is_idle()):
            yield rows
            rows = []
            characters = 0
    if rows:
        yield rows


def _pipe_is_idle() -> bool:
    with suppress(OSError, ValueError):
        return not select.select([sys.stdin], [], [], 0)[0]
    # Windows can ask that of sockets only. Unless it is a file, a caller may be waiting.
    return not sys.stdin.seekable()
