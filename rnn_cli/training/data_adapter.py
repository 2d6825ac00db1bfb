"""A training set as the batches that `model.fit` takes."""

from typing import Any

import numpy as np
import tensorflow as tf

from rnn_cli.tasks.train_set import TrainSet

MAX_STEPS = 2**40


class DataAdapter:
    """Builds one `tf.data` pipeline for every epoch of every fit, so Keras traces its step once."""

    def __init__(self, inputs: list[Any]) -> None:
        """Take the tensor specs from the model's `inputs`."""
        self._input_specs = [tf.TensorSpec(each.shape, each.dtype) for each in inputs]
        self._pipeline: tf.data.Dataset | None = None
        self._batches: list[np.ndarray] = []

    def dataset(self, train: TrainSet, batches: list[np.ndarray]) -> tf.data.Dataset:
        self._train = train
        self._batches = batches
        if self._pipeline is None:
            self._pipeline = self._make_pipeline(train)
        return self._pipeline.take(len(batches))

    def release(self) -> None:
        """Drop the reference to the training set, which may be large."""
        vars(self).pop("_train", None)

    def _make_batch(self, number: int) -> tuple[np.ndarray, ...]:
        return self._train.batch(self._batches[number])

    def _make_pipeline(self, train: TrainSet) -> tf.data.Dataset:
        """Build an endless dataset that fetches each batch from NumPy by its index."""
        specs = (*self._input_specs, tf.TensorSpec(train.target_shape), tf.TensorSpec((None,)))

        @tf.autograph.experimental.do_not_convert
        def load(number: tf.Tensor) -> tuple[Any, ...]:
            tensors = tf.numpy_function(self._make_batch, [number], [spec.dtype for spec in specs])
            *inputs, targets, weights = map(tf.ensure_shape, tensors, [s.shape for s in specs])
            return tuple(inputs) if inputs[1:] else inputs[0], targets, weights

        # Batches are made in turn with the steps: made ahead, they would only contend for the GIL.
        options = tf.data.Options()
        options.experimental_optimization.apply_default_optimizations = False
        options.autotune.enabled = False
        return tf.data.Dataset.range(MAX_STEPS).map(load).with_options(options)
