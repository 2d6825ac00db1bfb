"""The training loop: `model.fit` for each epoch, then validation and perhaps a checkpoint."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from rnn_cli.model.recurrent import quietly  # first, as it chooses how TensorFlow starts
from rnn_cli.system.onnx_builder import in_8_bits
from rnn_cli.tasks.base import Encoded, Task
from rnn_cli.training.feeding import Feeder
from rnn_cli.training.optimizers import Schedule, compile_model
from rnn_cli.training.preparation import Prepared
from rnn_cli.training.progress import Epoch, Progress
from rnn_cli.training.stage import Stage, ValidationSet
from rnn_cli.training.state import TrainingState
from rnn_cli.training.watching import Watcher, diverged

# isort: split
import keras

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    history: list[Epoch]
    best: Epoch
    raw: Any  # what the best epoch's network makes of the validation rows


class Trainer:
    """One network, compiled once. That takes seconds, so every stage of a training shares it."""

    @quietly()
    def __init__(self, prepared: Prepared) -> None:
        task = self._task = prepared.task
        self.settings = prepared.config.training
        self.learner = task.learner_type()(
            prepared.config, prepared.plan, prepared.vectors, task.head
        )
        self._first_weights = self.learner.stock.get_weights()
        self._model = self.learner.model
        self._schedule = Schedule(self.settings)
        compile_model(self.learner, self._schedule)
        self._feeder = Feeder(self._model.inputs)

    @property
    def task(self) -> Task:
        """As it decodes under the network's present weights."""
        return self._task.with_weights(self.learner)

    def start_afresh(self) -> None:
        self.learner.stock.set_weights(self._first_weights)

    @quietly()
    def fit(
        self,
        stage: Stage,
        epochs: int,
        progress: Progress,
        callbacks: Sequence[Any] = (),
        checkpoint: Path | None = None,
        rate: float = 1.0,
    ) -> Fitted:
        """Goes on from the network's weights, and leaves the best epoch's in it.

        A `checkpoint` that exists is taken up, and it is rewritten between epochs. `rate` is a
        share of the configured learning rate.
        """
        stock = self.learner.stock
        optimizer = self._model.optimizer
        batches = [stage.train.epoch(self.settings, n) for n in range(1, epochs + 1)]
        self._schedule.restart(optimizer, sum(map(len, batches)), rate)
        variables = [*stock.variables, *optimizer.variables]
        state = TrainingState(self._task.epoch_merit if stage.validation.chooses_epoch else None)
        if checkpoint and checkpoint.exists():
            state.restore(checkpoint, stock, variables)
        self.learner.weights_were_set()

        watcher = Watcher(progress, callbacks)
        with watcher.watching(stock, optimizer, list(map(len, batches))):
            for number in range(len(state.history) + 1, epochs + 1):
                if watcher.wants_to_stop:
                    break
                if state.has_stalled(self.settings.patience):
                    log.info(
                        "Stopped early: no gain on validation in %s epochs.", self.settings.patience
                    )
                    break
                started = time.perf_counter()
                dataset = self._feeder.dataset(stage.train, batches[number - 1])
                self.learner.epoch_begins()
                span = {"initial_epoch": number - 1, "epochs": number}
                self._model.fit(dataset, **span, verbose=0, shuffle=False, callbacks=[watcher])
                scores = watcher.training_scores | self._validation_scores(stage.validation)
                weights = stock.get_weights()
                if not all(np.isfinite(weight).all() for weight in weights):
                    raise diverged(number)
                state.add(Epoch(number, scores, time.perf_counter() - started), weights)
                if checkpoint and state.is_worth_saving:
                    state.save(checkpoint, variables)
                watcher.epoch_done(state.history[-1])
                progress.examples_ready(partial(self._examples, stage))
        self._feeder.release()
        stock.set_weights(state.best_weights)
        return Fitted(state.history, state.best, self._finish(stage))

    @quietly()
    def fit_in_one_go(self, stage: Stage, epochs: int, progress: Progress) -> Any:
        """With no pause between epochs, which on few rows takes longer than they do.

        Returns what the network then makes of the validation rows.
        """
        by_epoch = (stage.train.epoch(self.settings, n) for n in range(1, epochs + 1))
        batches = list(chain.from_iterable(by_epoch))
        self._schedule.restart(self._model.optimizer, len(batches), 1.0)
        self.learner.weights_were_set()
        watcher = Watcher(progress)
        with watcher.watching(self.learner.stock, self._model.optimizer, [len(batches)]):
            dataset = self._feeder.dataset(stage.train, batches)
            self._model.fit(dataset, verbose=0, shuffle=False, callbacks=[watcher])
        self._feeder.release()
        return self._finish(stage)

    def _examples(self, stage: Stage) -> list[str]:
        rows = stage.validation.rows or stage.learnt.rows
        return self.task.examples(self.learner, stage.featurizer, rows)

    def _finish(self, stage: Stage) -> Any:
        validation = Encoded(
            stage.validation.rows, stage.validation.featurizer, stage.validation.inputs
        )
        self._task = self.task.after_fit(self.learner, stage.learnt, validation)
        return self._task.run(self.learner, validation.inputs)

    def round_table(self) -> None:
        """To 8 bits. The weights themselves are rounded, so every runtime agrees."""
        table = self.learner.table.embeddings
        table.assign(np.multiply(*in_8_bits(table.numpy())))

    def validation_score(self, validation: ValidationSet) -> float:
        """Under the network's present weights."""
        self.learner.weights_were_set()
        return self._task.epoch_merit(self._validation_scores(validation))

    def _validation_scores(self, validation: ValidationSet) -> dict[str, float | None]:
        return self.task.validate(self.learner, validation.rows, validation.inputs)


def release_models() -> None:
    """Between the trainings of a long-lived process, which would otherwise keep every graph."""
    keras.utils.clear_session()
