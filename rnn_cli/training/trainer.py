"""The training loop: `model.fit` for each epoch, then validation and perhaps a checkpoint."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from rnn_cli.errors import RnnError
from rnn_cli.model.builder import build_network  # first, as it chooses how TensorFlow starts
from rnn_cli.model.engine import copy_frozen_tables, forget_states, on_engine
from rnn_cli.model.finished import FinishedModel
from rnn_cli.model.finished_language_model import FinishedLanguageModel
from rnn_cli.model.recurrent import mask_warning_hidden
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.tasks import Task
from rnn_cli.tasks.base import Blend
from rnn_cli.tasks.capabilities import Generates
from rnn_cli.text.batching import like_length_batches
from rnn_cli.text.generation import Sampling
from rnn_cli.training.feeding import Feeder
from rnn_cli.training.optimizers import Schedule, compile_model
from rnn_cli.training.preparation import Prepared
from rnn_cli.training.progress import Epoch, Progress
from rnn_cli.training.stage import Stage, ValidationSet
from rnn_cli.training.state import TrainingState
from rnn_cli.training.watching import Watcher, diverged

# isort: split
import keras
import tensorflow as tf

log = logging.getLogger(__name__)

VALIDATION_BATCH = 256
VALIDATION_POSITIONS = 60_000


@contextmanager
def quietly() -> Iterator[None]:
    """Each training traces its own functions once. TensorFlow takes many trainings in a row, as in
    scikit-learn's cross-validation, for one function that is traced again and again, and warns."""

    def is_worth_showing(record: logging.LogRecord) -> bool:
        return "retracing" not in record.getMessage()

    tf.get_logger().addFilter(is_worth_showing)
    try:
        with mask_warning_hidden():
            yield
    except tf.errors.ResourceExhaustedError as error:
        raise RnnError(
            "The GPU or the machine is out of memory. Lower training.batch_size or "
            "tokenizer.max_length, or train on the CPU by setting CUDA_VISIBLE_DEVICES=-1."
        ) from error
    finally:
        tf.get_logger().removeFilter(is_worth_showing)


@dataclass(frozen=True)
class Fitted:
    history: list[Epoch]
    best: Epoch
    validation_logits: np.ndarray  # of the best epoch


class Trainer:
    """One network, compiled once. That takes seconds, so every stage of a training shares it."""

    @quietly()
    def __init__(self, prepared: Prepared) -> None:
        self._task = prepared.task
        self.settings = prepared.config.training
        self.network = build_network(prepared.config, prepared.plan, prepared.vectors)
        self._first_weights = self.network.model.get_weights()
        self._model = on_engine(self.network, prepared.config, prepared.task.head.carries_state)
        self._schedule = Schedule(self.settings)
        compile_model(self._model, self._schedule, prepared.task)
        batch_spec = tf.TensorSpec(self._model.inputs[0].shape, self._model.inputs[0].dtype)
        self._feeder = Feeder(batch_spec)
        head = self.network.head
        body = keras.Sequential([layer for layer in self._model.layers if layer is not head])

        def batch_logits(batch: tf.Tensor) -> tf.Tensor:
            states = body(batch, training=False)
            if not self.network.has_dense_head:
                return head.decoded_output(states, batch)
            return states @ head.kernel + head.bias

        self._batch_logits = tf.function(batch_logits, [batch_spec], autograph=False)

    @property
    def task(self) -> Task:
        """As it decodes under the network's present weights."""
        return self._task.with_head(self.network.head)

    def start_afresh(self) -> None:
        self.network.model.set_weights(self._first_weights)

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
        stock = self.network.model
        optimizer = self._model.optimizer
        batches = [stage.train.epoch(self.settings, n) for n in range(1, epochs + 1)]
        self._schedule.restart(optimizer, sum(map(len, batches)), rate)
        variables = [*stock.variables, *optimizer.variables]
        state = TrainingState(self.task.epoch_merit if stage.validation.chooses_epoch else None)
        if checkpoint and checkpoint.exists():
            state.restore(checkpoint, stock, variables)
        copy_frozen_tables(self._model)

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
                forget_states(self._model)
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
                if isinstance(self._task, Generates):
                    progress.sample_ready(partial(self._sample, self._task, stage))
        self._feeder.release()
        stock.set_weights(state.best_weights)
        return Fitted(state.history, state.best, self._logits(stage.validation))

    @quietly()
    def fit_in_one_go(self, stage: Stage, epochs: int, progress: Progress) -> np.ndarray:
        """With no pause between epochs, which on few rows takes longer than they do.

        Returns the validation logits.
        """
        by_epoch = (stage.train.epoch(self.settings, n) for n in range(1, epochs + 1))
        batches = list(chain.from_iterable(by_epoch))
        self._schedule.restart(self._model.optimizer, len(batches), 1.0)
        copy_frozen_tables(self._model)
        watcher = Watcher(progress)
        with watcher.watching(self.network.model, self._model.optimizer, [len(batches)]):
            dataset = self._feeder.dataset(stage.train, batches)
            self._model.fit(dataset, verbose=0, shuffle=False, callbacks=[watcher])
        self._feeder.release()
        return self._logits(stage.validation)

    def finish(self, stage: Stage, blend: Blend) -> FinishedModel | FinishedLanguageModel:
        if self._task.head.carries_state:
            return FinishedLanguageModel(self.network)
        return FinishedModel(self.network, stage.linear, blend)

    def _sample(self, task: Generates, stage: Stage, length: int) -> str:
        model = OnnxModel(self.finish(stage, Blend([1.0])).to_onnx(), runs_once=True)
        return "".join(task.continuation(model, stage.featurizer, "", Sampling(length, seed=0)))

    def validation_score(self, validation: ValidationSet) -> float:
        """Under the network's present weights."""
        copy_frozen_tables(self._model)
        return self.task.epoch_merit(self._validation_scores(validation))

    def _validation_scores(self, validation: ValidationSet) -> dict[str, float | None]:
        return self.task.epoch_scores(validation.rows, validation.raw(self._logits(validation)))

    def _logits(self, validation: ValidationSet) -> np.ndarray:
        inputs = validation.inputs
        batches = like_length_batches(inputs.lengths, VALIDATION_BATCH, None, VALIDATION_POSITIONS)
        outputs = [self._batch_logits(inputs.batch(rows)).numpy() for rows in batches]
        return inputs.gathered(batches, outputs, self._task.outputs)


def release_models() -> None:
    """Between the trainings of a long-lived process, which would otherwise keep every graph."""
    keras.utils.clear_session()
