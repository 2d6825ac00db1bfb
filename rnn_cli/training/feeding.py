"""A training set as the batches that `model.fit` takes."""

import numpy as np
import tensorflow as tf

from rnn_cli.training.train_sets import TrainSet

MOST_STEPS = 2**40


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
        return self._train.batch(self._batches[number])

    def _make_pipeline(self, train: TrainSet) -> tf.data.Dataset:
        specs = (self._batch_spec, tf.TensorSpec(train.target_shape), tf.TensorSpec((None,)))

        @tf.autograph.experimental.do_not_convert
        def load(number: tf.Tensor) -> tuple[tf.Tensor, ...]:
            tensors = tf.numpy_function(self._make_batch, [number], [spec.dtype for spec in specs])
            return tuple(map(tf.ensure_shape, tensors, [spec.shape for spec in specs]))

        # Batches are made in turn with the steps: made ahead, they would only contend for the GIL.
        options = tf.data.Options()
        options.experimental_optimization.apply_default_optimizations = False
        options.autotune.enabled = False
        return tf.data.Dataset.range(MOST_STEPS).map(load).with_options(options)
