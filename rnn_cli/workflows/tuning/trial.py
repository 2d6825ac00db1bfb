"""One trial. It may run on another machine, so all that it needs travels with it."""

import math
import time
import traceback
from dataclasses import dataclass, field
from typing import Literal

from rnn_cli.errors import RnnError
from rnn_cli.training.fit_data import FitData, calibrate
from rnn_cli.training.preprocessing import PreprocessedJob
from rnn_cli.training.progress import Epoch, Progress
from rnn_cli.training.train import start_trainer


@dataclass(frozen=True)
class Trial:
    preprocessed: PreprocessedJob
    stage: FitData
    thresholds: dict[int, float]  # for each epoch, the score below which the trial is hopeless
    seconds: float  # that are left of the search's time


@dataclass(frozen=True)
class Outcome:
    state: Literal["complete", "pruned", "failed", "out of time"]
    scores: list[float] = field(default_factory=list)  # the network's best, after each epoch
    score: float | None = None  # of the whole model, as `rnn train` would give it for validation
    error: str = ""
    traceback: str = ""  # of an error that is not the user's to fix


def run_trial(trial: Trial) -> Outcome:
    """Train one trial, and return its validation score, or why it was pruned or failed."""
    preprocessed = trial.preprocessed
    callback = _PruningCallback(trial)
    try:
        from rnn_cli.training.trainer import release_models

        release_models()
        trainer = start_trainer(preprocessed)
        fit_result = trainer.fit(trial.stage, preprocessed.epochs, callback)
        metrics = calibrate(
            preprocessed, trainer.task, trial.stage.held_out_outputs(fit_result.raw)
        ).metrics
    except _Stop as stop:
        return stop.args[0]
    except Exception as error:  # whatever went wrong, it costs only this trial
        return failure(error)
    return Outcome(
        "complete",
        callback.scores,
        preprocessed.task.formatter.primary_metric.signed_score(metrics or {}),
    )


def failure(error: BaseException) -> Outcome:
    message = str(error).strip().partition("\n")[0] or type(error).__name__
    details = "" if isinstance(error, RnnError) else "".join(traceback.format_exception(error))
    return Outcome("failed", error=message, traceback=details)


class _Stop(Exception):
    pass


class _PruningCallback(Progress):
    def __init__(self, trial: Trial) -> None:
        self.epoch_score = trial.preprocessed.task.epoch_score
        self.thresholds = trial.thresholds
        self.deadline = time.monotonic() + trial.seconds
        self.scores: list[float] = []

    def on_step_end(self, epoch: int, epochs: int, step: int, steps: int, loss: float) -> None:
        if time.monotonic() > self.deadline:
            raise _Stop(Outcome("out of time", self.scores))

    def on_epoch_end(self, epoch: Epoch, epochs: int) -> None:
        self.scores.append(max([*self.scores, self.epoch_score(epoch.scores)]))
        if epoch.number < epochs and self.scores[-1] < self.thresholds.get(epoch.number, -math.inf):
            raise _Stop(Outcome("pruned", self.scores))
