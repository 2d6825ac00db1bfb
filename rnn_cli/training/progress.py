"""What a training tells whoever watches it."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from rnn_cli.config.schema import Config
from rnn_cli.reporting.summary import DataSummary

log = logging.getLogger(__name__)


class Epoch(NamedTuple):
    """One line of a history."""

    number: int
    scores: dict[str, float | None]  # as Keras's logs. The `val_` ones are None without such rows
    seconds: float

    def as_json(self) -> dict[str, Any]:
        return {"epoch": self.number, **self.scores, "seconds": self.seconds}

    @classmethod
    def from_json(cls, line: dict[str, Any]) -> "Epoch":
        scores = {key: value for key, value in line.items() if key not in ("epoch", "seconds")}
        return cls(line["epoch"], scores, line["seconds"])


class Progress:
    """Logs what is worth a notice. A subclass may raise from any method to stop the training."""

    def run_started(self, resume_command: str) -> None: ...

    def data_ready(self, summary: DataSummary) -> None:
        summary.log_warnings()

    def fold_begins(self, number: int, folds: int) -> None:
        log.info("Cross-validating: extra training %d of %d.", number, folds)

    def fit_begins(self) -> None: ...

    def refit_begins(self, how: str) -> None:
        log.info("%s, with the validation rows too.", how)

    def model_planned(self, config: Config, layers: list[dict[str, Any]]) -> None:
        """TensorFlow is needed next."""

    def step_done(self, epoch: int, epochs: int, step: int, steps: int, loss: float) -> None: ...

    def epoch_done(self, epoch: Epoch, epochs: int) -> None: ...

    def examples_ready(self, write: Callable[[], list[str]]) -> None:
        """After an epoch. `write` gives some of the model's output, if that is wanted."""
