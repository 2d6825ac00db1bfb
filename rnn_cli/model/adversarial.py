"""Adversarial training (Miyato et al. 2017): each batch is learnt twice, the second time with the
embedding table moved the way that raises the loss most. That keeps the table from memorising."""

from typing import Any

import keras
import tensorflow as tf


class AdversarialSequential(keras.Sequential):
    """Only for training. `share` is the move's length over that of the vectors in the batch."""

    def __init__(self, layers: list[Any], table: Any, share: float) -> None:
        super().__init__(layers)
        self._table_path = table.path
        self._share = share

    def train_step(self, data: tuple[tf.Tensor, ...]) -> dict[str, tf.Tensor]:
        weights = self.trainable_weights
        place = [weight.path for weight in weights].index(self._table_path)
        table = weights[place]
        loss, outputs, gradients = self._gradients(*data)

        worst_way = gradients[place]
        is_used = tf.reduce_any(worst_way != 0, axis=1)
        length = self._share * tf.norm(tf.boolean_mask(table.value, is_used))
        move = worst_way * (length / (tf.norm(worst_way) + 1e-12))
        table.assign_add(move)
        _, _, more = self._gradients(*data)
        table.assign_sub(move)

        self.optimizer.apply([a + b for a, b in zip(gradients, more, strict=True)], weights)
        self._loss_tracker.update_state(loss, sample_weight=tf.shape(data[0])[0])
        return self.compute_metrics(data[0], data[1], outputs, data[2])

    def _gradients(self, inputs: tf.Tensor, targets: tf.Tensor, row_weights: tf.Tensor) -> Any:
        with tf.GradientTape() as tape:
            outputs = self(inputs, training=True)
            loss = self.compute_loss(inputs, targets, outputs, row_weights)
        gradients = tape.gradient(loss, self.trainable_weights)
        return loss, outputs, list(map(tf.convert_to_tensor, gradients))
