"""A training set as the batches that `model.fit` takes."""

import numpy as np
import tensorflow as tf

from rnn_cli.config.schema import TrainingConfig
from rnn_cli.text.batching import like_length_batches
from rnn_cli.text.ragged import Ragged
from rnn_cli.training.stage import TrainSet

MOST_STEPS = 2**40


def epoch_batches(train: TrainSet, settings: TrainingConfig, epoch: int) -> list[np.ndarray]:
    """Seeded by the epoch's number, so that a resumed run shuffles as an unbroken one."""
    rng = np.random.default_rng([settings.seed, epoch])
    lengths = train.inputs.lengths
    if train.new_rows is None:
        return like_length_batches(lengths, settings.batch_size, rng)
    known_rows = rng.permutation(np.setdiff1d(np.arange(len(lengths)), train.new_rows))
    rows = np.concatenate([train.new_rows, known_rows[: len(train.new_rows)]])
    return [rows[batch] for batch in like_length_batches(lengths[rows], settings.batch_size, rng)]


class Feeder:
    """Its one pipeline serves every epoch of every stage, so Keras traces its step only once."""

    def __init__(self, batch_spec: tf.TensorSpec) -> None:
        self._batch_spec = batch_spec
        self._pipeline: tf.data.Dataset | None = None
        self._batches: list[np.ndarray] = []

    def dataset(self, train: TrainSet, batches: list[np.ndarray]) -> tf.data.Dataset:
        self._train = train
        self._batches = batches
        if self._pipeline is None:
            self._pipeline = self._make_pipeline(train)
        return self._pipeline.take(len(batches))

    def release(self) -> None:
        """Lets go of the training set, which may be large."""
        vars(self).pop("_train", None)

    def _make_batch(self, number: int) -> tuple[np.ndarray, ...]:
        rows = self._batches[number]
        targets = self._train.targets
        wanted = targets.padded(rows, at_least=1) if isinstance(targets, Ragged) else targets[rows]
        return self._train.inputs.batch(rows), wanted, self._train.weights[rows]

    def _make_pipeline(self, train: TrainSet) -> tf.data.Dataset:
        if isinstance(train.targets, Ragged):
            targets = tf.TensorSpec((None, None, train.targets.values.shape[1]))
        else:
            targets = tf.TensorSpec((None, train.targets.shape[1]))
        specs = (self._batch_spec, targets, tf.TensorSpec((None,)))

        @tf.autograph.experimental.do_not_convert
        def load(number: tf.Tensor) -> tuple[tf.Tensor, ...]:
            tensors = tf.numpy_function(self._make_batch, [number], [spec.dtype for spec in specs])
            return tuple(map(tf.ensure_shape, tensors, [spec.shape for spec in specs]))

        # Batches are made in turn with the steps: made ahead, they would only contend for the GIL.
        options = tf.data.Options()
        options.experimental_optimization.apply_default_optimizations = False
        options.autotune.enabled = False
        return tf.data.Dataset.range(MOST_STEPS).map(load).with_options(options)
