from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rnn_cli.config.model_spec import HeadSpec
from rnn_cli.data.target import Target
from rnn_cli.tasks.formatter import MetricSpec, OutputColumn, PredictionField, ResultFormatter
from rnn_cli.tasks.logits import LogitTask


@dataclass(frozen=True)
class Counts(Target[float]):
    task = "counting"
    kind = "number"
    key = "count"


class Answers(NamedTuple):
    count: np.ndarray


class CountFormatter(ResultFormatter):
    model_noun = "counter"
    metric_specs = (MetricSpec("exact", "share of exact counts"),)
    fields = (
        PredictionField(
            "count", int, "How many.", OutputColumn("Count"), OutputColumn("count"), is_label=True
        ),
    )


@dataclass(frozen=True)
class Counting(LogitTask[Answers]):
    name = "counting"
    formatter = CountFormatter()
    head = HeadSpec(1, loss="MeanSquaredError")

    def targets(self, rows, inputs):
        return np.array(rows.target.labels, np.float32)[:, None]

    def decode(self, raw):
        return Answers(np.rint(raw.logits[:, 0]).astype(int))

    def row_results(self, rows, answers):
        return answers.count == rows.target.labels
