"""Hooks through which a training reports its progress."""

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

    def on_run_begin(self, resume_command: str) -> None: ...

    def on_data_ready(self, summary: DataSummary) -> None:
        summary.log_warnings()

    def on_fold_begin(self, number: int, folds: int) -> None:
        log.info("Cross-validating: extra training %d of %d.", number, folds)

    def on_fit_begin(self) -> None: ...

    def on_refit_begin(self, how: str) -> None:
        log.info("%s, with the validation rows too.", how)

    def on_model_specified(self, config: Config, layers: list[dict[str, Any]]) -> None:
        """Handle the model's list of layers, just before TensorFlow is needed."""

    def on_step_end(self, epoch: int, epochs: int, step: int, steps: int, loss: float) -> None: ...

    def on_epoch_end(self, epoch: Epoch, epochs: int) -> None: ...

    def on_examples_ready(self, make_examples: Callable[[], list[str]]) -> None:
        """Show sample outputs after an epoch, if wanted. `make_examples` computes them."""


class KerasProgress(Progress):
    """Shows Keras's own progress bar for each epoch, as `model.fit(verbose=1)` does."""

    bar: Any = None

    def on_step_end(self, epoch: int, epochs: int, step: int, steps: int, loss: float) -> None:
        from keras.utils import Progbar

        if self.bar is None:
            print(f"Epoch {epoch}/{epochs}")
            self.bar = Progbar(steps)
        self.bar.update(step, finalize=False)

    def on_epoch_end(self, epoch: Epoch, epochs: int) -> None:
        if self.bar:
            scores = [(name, value) for name, value in epoch.scores.items() if value is not None]
            self.bar.update(self.bar.target, scores, finalize=True)
        self.bar = None

    def on_fold_begin(self, number: int, folds: int) -> None:
        print(f"Cross-validating: extra training {number} of {folds}")

    def on_refit_begin(self, how: str) -> None:
        print(f"{how}, with the validation rows too")
