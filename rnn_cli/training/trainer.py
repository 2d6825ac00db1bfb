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

from rnn_cli.model.recurrent import tensorflow_context  # first, as it chooses how TensorFlow starts
from rnn_cli.system.onnx_builder import quantize
from rnn_cli.tasks.base import EncodedExamples, Task
from rnn_cli.training.callbacks import CallbackRelay, divergence_error
from rnn_cli.training.data_adapter import DataAdapter
from rnn_cli.training.fit_data import FitData, ValidationSet
from rnn_cli.training.optimizers import LearningRateSchedule, compile_model
from rnn_cli.training.preprocessing import PreprocessedJob
from rnn_cli.training.progress import Epoch, Progress
from rnn_cli.training.state import TrainingState

# isort: split
import keras

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FitResult:
    history: list[Epoch]
    best: Epoch
    raw: Any  # what the best epoch's network makes of the validation rows


class Trainer:
    """Fits one network. Compiling takes seconds, so every fit of a training shares it."""

    @tensorflow_context()
    def __init__(self, preprocessed: PreprocessedJob) -> None:
        """Build and compile the task's Keras model."""
        task = self._task = preprocessed.task
        self.settings = preprocessed.config.training
        self.training_module = task.training_module_type()(
            preprocessed.config, preprocessed.model_spec, preprocessed.vectors, task.head
        )
        self._initial_weights = self.training_module.unfused_model.get_weights()
        self._model = self.training_module.model
        self._schedule = LearningRateSchedule(self.settings)
        compile_model(self.training_module, self._schedule)
        self._data_adapter = DataAdapter(self._model.inputs)

    @property
    def task(self) -> Task:
        """The task, as it decodes under the network's present weights."""
        return self._task.with_weights(self.training_module)

    def reset_weights(self) -> None:
        self.training_module.unfused_model.set_weights(self._initial_weights)

    @tensorflow_context()
    def fit(
        self,
        fit_data: FitData,
        epochs: int,
        progress: Progress,
        callbacks: Sequence[Any] = (),
        checkpoint: Path | None = None,
        rate_factor: float = 1.0,
    ) -> FitResult:
        """Train from the present weights, validating after each epoch, and keep the best epoch.

        It resumes from `checkpoint` if that exists, and rewrites it between epochs. `rate_factor`
        scales the configured learning rate.
        """
        unfused_model = self.training_module.unfused_model
        optimizer = self._model.optimizer
        batches = [fit_data.train.epoch(self.settings, n) for n in range(1, epochs + 1)]
        self._schedule.restart(optimizer, sum(map(len, batches)), rate_factor)
        variables = [*unfused_model.variables, *optimizer.variables]
        state = TrainingState(self._task.epoch_score if fit_data.validation.chooses_epoch else None)
        if checkpoint and checkpoint.exists():
            state.restore(checkpoint, unfused_model, variables)
        self.training_module.on_weights_set()

        relay = CallbackRelay(progress, callbacks)
        with relay.training(unfused_model, optimizer, list(map(len, batches))):
            for epoch in range(len(state.history) + 1, epochs + 1):
                if relay.stop_requested:
                    break
                if state.should_stop_early(self.settings.patience):
                    log.info(
                        "Stopped early: no gain on validation in %s epochs.", self.settings.patience
                    )
                    break
                started = time.perf_counter()
                dataset = self._data_adapter.dataset(fit_data.train, batches[epoch - 1])
                self.training_module.on_epoch_begin()
                span = {"initial_epoch": epoch - 1, "epochs": epoch}
                self._model.fit(dataset, **span, verbose=0, shuffle=False, callbacks=[relay])
                scores = relay.training_scores | self._validation_scores(fit_data.validation)
                weights = unfused_model.get_weights()
                if not all(np.isfinite(weight).all() for weight in weights):
                    raise divergence_error(epoch)
                state.add(Epoch(epoch, scores, time.perf_counter() - started), weights)
                if checkpoint and state.needs_checkpoint:
                    state.save(checkpoint, variables)
                relay.report_epoch(state.history[-1])
                progress.on_examples_ready(partial(self._examples, fit_data))
        self._data_adapter.release()
        unfused_model.set_weights(state.best_weights)
        return FitResult(state.history, state.best, self._finish(fit_data))

    @tensorflow_context()
    def fit_without_validation(self, fit_data: FitData, epochs: int, progress: Progress) -> Any:
        """Train all epochs in one `model.fit`, and return the output on the validation rows.

        On few rows, the pauses between epochs would take longer than the epochs do.
        """
        by_epoch = (fit_data.train.epoch(self.settings, n) for n in range(1, epochs + 1))
        batches = list(chain.from_iterable(by_epoch))
        self._schedule.restart(self._model.optimizer, len(batches), 1.0)
        self.training_module.on_weights_set()
        relay = CallbackRelay(progress)
        with relay.training(
            self.training_module.unfused_model, self._model.optimizer, [len(batches)]
        ):
            dataset = self._data_adapter.dataset(fit_data.train, batches)
            self._model.fit(dataset, verbose=0, shuffle=False, callbacks=[relay])
        self._data_adapter.release()
        return self._finish(fit_data)

    def _examples(self, fit_data: FitData) -> list[str]:
        rows = fit_data.validation.rows or fit_data.encoded_train.rows
        return self.task.sample_outputs(self.training_module, fit_data.featurizer, rows)

    def _finish(self, fit_data: FitData) -> Any:
        validation = EncodedExamples(
            fit_data.validation.rows, fit_data.validation.featurizer, fit_data.validation.inputs
        )
        self._task = self.task.after_fit(self.training_module, fit_data.encoded_train, validation)
        return self._task.forward(self.training_module, validation.inputs)

    def quantize_embedding(self) -> None:
        """Round the embedding's weights to 8 bits in place, so that every runtime agrees."""
        table = self.training_module.table.embeddings
        table.assign(np.multiply(*quantize(table.numpy())))

    def validation_score(self, validation: ValidationSet) -> float:
        """Score the validation rows under the network's present weights."""
        self.training_module.on_weights_set()
        return self._task.epoch_score(self._validation_scores(validation))

    def _validation_scores(self, validation: ValidationSet) -> dict[str, float | None]:
        return self.task.validate(self.training_module, validation.rows, validation.inputs)


def release_models() -> None:
    """Clear Keras's session, since a long-lived process would otherwise keep every graph."""
    keras.utils.clear_session()
