"""The training loop: `model.fit` for each epoch, then validation and a checkpoint."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rnn_cli.config.schema import Config
from rnn_cli.errors import RnnError
from rnn_cli.inference.metrics import decision_scores, log_loss
from rnn_cli.model.builder import build_model  # first, as it starts TensorFlow quietly
from rnn_cli.model.engine import on_engine, set_threads
from rnn_cli.model.summary import describe_layers
from rnn_cli.text.batching import like_length_batches
from rnn_cli.training.optimizers import compile_model
from rnn_cli.training.preparation import Prepared
from rnn_cli.training.progress import Epoch, Progress
from rnn_cli.training.state import TrainingState

# isort: split
import keras
import tensorflow as tf

log = logging.getLogger(__name__)

VALIDATION_BATCH = 256


@dataclass(frozen=True)
class Fitted:
    network: keras.Sequential  # stock layers, with the best epoch's weights
    history: list[Epoch]
    best: Epoch
    validation_logits: np.ndarray  # (rows, outputs), of the best epoch


def fit(
    config: Config, data: Prepared, epochs: int, progress: Progress, checkpoint: Path | None = None
) -> Fitted:
    """Goes on from `checkpoint` if it exists, and rewrites it after each epoch."""
    training = config.training
    set_threads(config)
    network = build_model(config, data.encoder, data.labels, data.vectors)
    progress.model_built(describe_layers(network))
    model = on_engine(network, config)
    steps = epochs * math.ceil(len(data.targets) / training.batch_size)
    compile_model(model, training, data.labels, steps)
    model.optimizer.build(model.trainable_variables)
    variables = [*network.variables, *model.optimizer.variables]
    validation_logits = _validator(model, data)

    state = TrainingState()
    if checkpoint and checkpoint.exists():
        state = TrainingState.restore(checkpoint, variables, network.weights)
        log.info("Going on after epoch %d.", len(state.history))
    while len(state.history) < epochs and not state.has_stalled(training.patience):
        number, started = len(state.history) + 1, time.perf_counter()
        # Seeded by the epoch's number, so that a resumed run shuffles as an unbroken one.
        rng = np.random.default_rng([training.seed, number])
        batches = like_length_batches(data.inputs.lengths, training.batch_size, rng)
        watcher = _Watcher(progress, number, epochs, len(batches))
        model.fit(_dataset(model, data, batches), verbose=0, shuffle=False, callbacks=[watcher])
        scores = _validation_scores(data, validation_logits())
        seconds = time.perf_counter() - started
        state.history.append(Epoch(number, watcher.loss, watcher.accuracy, *scores, seconds))
        if not all(np.isfinite(weight).all() for weight in network.get_weights()):
            raise _diverged(number)
        if state.best is state.history[-1]:
            state.best_weights = network.get_weights()
        if checkpoint:
            state.save(checkpoint, variables)
        progress.epoch_done(state.history[-1], epochs)

    if len(state.history) < epochs:
        log.info("Stopped early: no gain on validation in %s epochs.", training.patience)
    network.set_weights(state.best_weights)
    return Fitted(network, state.history, state.best, validation_logits())


def release_models() -> None:
    """Between the fits of a long-lived process, which would otherwise keep every graph."""
    keras.utils.clear_session()


def _input_spec(model: keras.Model) -> tf.TensorSpec:
    return tf.TensorSpec(model.inputs[0].shape, model.inputs[0].dtype)


def _dataset(model: keras.Model, data: Prepared, batches: list[np.ndarray]) -> tf.data.Dataset:
    targets, weights = tf.TensorSpec((None, data.labels.outputs)), tf.TensorSpec((None,))
    specs = (_input_spec(model), targets, weights)

    def make(number: int) -> tuple[np.ndarray, ...]:
        rows = batches[number]
        return data.inputs.batch(rows), data.targets[rows].astype(np.float32), data.weights[rows]

    @tf.autograph.experimental.do_not_convert
    def load(number: tf.Tensor) -> tuple[tf.Tensor, ...]:
        tensors = tf.numpy_function(make, [number], [spec.dtype for spec in specs])
        return tuple(map(tf.ensure_shape, tensors, [spec.shape for spec in specs]))

    # Batches are made in turn with the steps: made ahead, they would only contend for the GIL.
    options = tf.data.Options()
    options.experimental_optimization.apply_default_optimizations = False
    options.autotune.enabled = False
    return tf.data.Dataset.range(len(batches)).map(load).with_options(options)


def _validator(model: keras.Sequential, data: Prepared) -> Callable[[], np.ndarray]:
    """A function that gives the validation rows' logits under the model's current weights."""
    inputs, head = data.validation_inputs, model.layers[-1]
    body = keras.Sequential(model.layers[:-1])
    batches = like_length_batches(inputs.lengths, VALIDATION_BATCH, max_positions=60_000)

    @tf.function(input_signature=[_input_spec(model)], autograph=False)
    def batch_logits(batch: tf.Tensor) -> tf.Tensor:
        return body(batch, training=False) @ head.kernel + head.bias

    def all_logits() -> np.ndarray:
        logits = np.zeros((len(inputs.lengths), head.units), np.float32)
        for rows in batches:
            logits[rows] = batch_logits(inputs.batch(rows))
        return logits

    return all_logits


def _validation_scores(
    data: Prepared, logits: np.ndarray
) -> tuple[float | None, float | None, float | None]:
    if not len(logits):
        return None, None, None
    probabilities, truth = data.labels.probabilities(logits), data.validation_truth
    scores = decision_scores(truth, data.labels.decide(probabilities))
    return log_loss(data.labels, truth, probabilities), scores["accuracy"], scores["micro_f1"]


class _Watcher(keras.callbacks.Callback):
    def __init__(self, progress: Progress, epoch: int, epochs: int, steps: int) -> None:
        super().__init__()
        self.progress, self.epoch, self.epochs, self.steps = progress, epoch, epochs, steps
        self.loss = self.accuracy = math.nan

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        self.loss, self.accuracy = float(logs["loss"]), float(logs["accuracy"])
        if not math.isfinite(self.loss):
            raise _diverged(self.epoch)
        self.progress.step_done(self.epoch, self.epochs, batch + 1, self.steps, self.loss)


def _diverged(epoch: int) -> RnnError:
    return RnnError(
        f"The loss turned NaN or infinite in epoch {epoch}. Train again with a lower "
        "training.learning_rate, or with training.clip_norm=1."
    )
