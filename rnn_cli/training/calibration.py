"""What held-out rows settle beside the epoch: each path's share, and how the task decides."""

from dataclasses import dataclass
from typing import Any

from rnn_cli.data.examples import Examples
from rnn_cli.features.familiarity import Familiarity
from rnn_cli.tasks import Task
from rnn_cli.tasks.base import Blend, HeldOut
from rnn_cli.tasks.capabilities import HasLinearPaths
from rnn_cli.tasks.scores import Metrics
from rnn_cli.training.preparation import Prepared


@dataclass(frozen=True)
class Calibration:
    task: Task
    blend: Blend
    rows: Examples  # that were held out; there may be none
    answers: Any  # the task's, for those rows
    familiarity: Familiarity

    @property
    def metrics(self) -> Metrics | None:
        return self.task.score(self.rows, self.answers) if len(self.rows) else None


def calibrate(prepared: Prepared, task: Task, held_out: HeldOut) -> Calibration:
    blend = Blend([1.0])
    if isinstance(task, HasLinearPaths):
        blend = task.expected_blend(list(held_out.logits), len(prepared.train))
    if prepared.config.training.calibrate and len(held_out.rows):
        task, blend = task.calibrated(held_out, blend, prepared.validation_is_independent)
    answers = task.decode(held_out.blended(blend))
    return Calibration(task, blend, held_out.rows, answers, held_out.familiarity)
