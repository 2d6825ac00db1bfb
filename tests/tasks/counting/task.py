from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rnn_cli.config.plan import Head
from rnn_cli.data.target import Target
from rnn_cli.tasks.display import Column, Display, Field, Score
from rnn_cli.tasks.logits import LogitTask


@dataclass(frozen=True)
class Counts(Target[float]):
    task = "counting"
    kind = "number"
    key = "count"


class Answers(NamedTuple):
    count: np.ndarray


class CountDisplay(Display):
    model_noun = "counter"
    scores = (Score("exact", "share of exact counts"),)
    fields = (Field("count", int, "How many.", Column("Count"), Column("count"), is_label=True),)


@dataclass(frozen=True)
class Counting(LogitTask[Answers]):
    name = "counting"
    display = CountDisplay()
    head = Head(1, loss="MeanSquaredError")

    def targets(self, rows, inputs):
        return np.array(rows.target.labels, np.float32)[:, None]

    def decode(self, raw):
        return Answers(np.rint(raw.logits[:, 0]).astype(int))

    def row_results(self, rows, answers):
        return answers.count == rows.target.labels
