"""The last layer of a model that writes text, while it is trained."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from rnn_cli.kernels.simd import aligned_zeros
from rnn_cli.kernels.softmax import softmax_losses
from rnn_cli.model.masked import TensorShape

MAX_IDS_IN_FULL = 2_000  # of more, a training step scores only a sample
DRAWN_IDS = 400
NEVER_PREDICTED = -1e4  # the bias of padding


class NextTokenHead(keras.layers.Layer):
    """Passes the states on, and leaves the logits to its loss. The saved model has a Dense instead.

    The loss computes a few logits at a time, since all of a batch's would fill the caches many
    times over.
    """

    def __init__(self, counts: np.ndarray, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.frequencies = (counts + 0.5) / (counts + 0.5).sum()
        self.table: Any = None  # an Embedding of its own, or the network's

    def build(self, input_shape: TensorShape) -> None:
        if self.table is None:
            self.table = keras.layers.Embedding(len(self.frequencies), input_shape[2])
            self.table.build()
        self.bias = self.add_weight(self.frequencies.shape, initializer="zeros", name="bias")
        self.bias.assign(np.append(NEVER_PREDICTED, np.log(self.frequencies[1:])))

    def call(self, states: tf.Tensor) -> tf.Tensor:
        return states + 0

    def compute_mask(self, states: tf.Tensor, mask: Any = None) -> None:
        return None

    def dense_weights(self) -> list[np.ndarray]:
        return [self.table.embeddings.numpy().T, self.bias.numpy()]

    def as_dense(self) -> keras.layers.Dense:
        """Return a softmax Dense layer with the same weights, for the saved model."""
        dense = keras.layers.Dense(
            len(self.frequencies), "softmax", kernel_initializer="zeros", name="head"
        )
        dense.build((None, self.table.output_dim))
        dense.set_weights(self.dense_weights())
        return dense

    def compute_loss(self, targets: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
        """Return the mean cross-entropy of the next tokens, whose ids are (batch, time, 1)."""

        @tf.custom_gradient
        def loss_of(*tensors: tf.Tensor) -> Any:
            loss, *gradients = tf.numpy_function(self._loss, [*tensors, targets], [tf.float32] * 4)
            shaped = [tf.ensure_shape(d, x.shape) for d, x in zip(gradients, tensors, strict=True)]
            return tf.ensure_shape(loss, ()), lambda d_loss: shaped  # it is the whole loss

        return loss_of(states, *map(tf.convert_to_tensor, (self.table.embeddings, self.bias)))

    def log_probabilities(self, states: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        """Return each token's log-probability as (batch, time, 1), with 0 for the first."""
        weights = map(tf.convert_to_tensor, (self.table.embeddings, self.bias))
        return tf.numpy_function(_log_probabilities, [states, *weights, ids], tf.float32)

    def _loss(
        self, states: np.ndarray, table: np.ndarray, bias: np.ndarray, targets: np.ndarray
    ) -> list[Any]:
        """Compute the sampled softmax loss, and its gradients by the states, table and bias."""
        ids = targets.ravel().astype(np.int64)
        scored, sampling_probabilities = self._sample_ids(ids)
        losses, gradients = softmax_losses(
            states.reshape(len(ids), -1),
            table[scored],
            bias[scored] - np.log(sampling_probabilities, dtype=np.float32),
            np.searchsorted(scored, ids),
            training=True,
        )
        assert gradients is not None
        d_table = aligned_zeros(*table.shape)
        d_bias = np.zeros_like(bias)
        d_table[scored] = gradients.table / len(ids)
        d_bias[scored] = gradients.bias / len(ids)
        return [losses.mean(), gradients.states.reshape(states.shape) / len(ids), d_table, d_bias]

    def _sample_ids(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids for a sampled softmax, and each one's probability of being sampled."""
        count = len(self.frequencies)
        if count <= MAX_IDS_IN_FULL:
            return np.arange(count), np.ones(count)
        rng = np.random.default_rng(targets[:64])  # so that a resumed run draws the same
        scored = np.union1d(targets, rng.integers(1, count, DRAWN_IDS))
        missed = (1 - self.frequencies[scored]) ** len(targets) * (1 - 1 / count) ** DRAWN_IDS
        return scored, 1 - missed


def _log_probabilities(
    states: np.ndarray, table: np.ndarray, bias: np.ndarray, ids: np.ndarray
) -> np.ndarray:
    """Compute the log-probability of each token from the state before it."""
    result = np.zeros((*ids.shape, 1), np.float32)
    is_token = ids[:, 1:] > 0
    if is_token.any():
        losses, _ = softmax_losses(
            states[:, :-1][is_token], table, bias, ids[:, 1:][is_token], training=False
        )
        result[:, 1:, 0][is_token] = -losses
    return result
