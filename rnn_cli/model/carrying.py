"""On stock Keras, what `Fused.carries_state` does on the kernels."""

from typing import Any

import keras
import tensorflow as tf

from rnn_cli.model.masked import TensorShape


class Carrying(keras.layers.Layer):
    """In training, each text starts where the last batch's ended.

    Keras's `stateful` would fix the batch's size in the saved model, and carry in validation too.
    """

    def __init__(self, rnn: keras.layers.RNN, batch_size: int) -> None:
        super().__init__()
        self.rnn = rnn
        self.carried = [
            self.add_weight((batch_size, size), initializer="zeros", trainable=False)
            for size in keras.tree.flatten(rnn.cell.state_size)
        ]
        self.built = True

    def forget_state(self) -> None:
        for state in self.carried:
            state.assign(tf.zeros(state.shape))

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:
            return self.rnn(inputs)
        batch = tf.shape(inputs)[0]
        self.rnn.return_state = True
        try:
            first_states = [state.value[:batch] for state in self.carried]
            outputs, *last_states = self.rnn.call(inputs, first_states, training=True)
        finally:
            self.rnn.return_state = False
        for state, last in zip(self.carried, last_states, strict=True):
            state.value[:batch].assign(last)
        return outputs

    def compute_mask(self, inputs: tf.Tensor, mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: TensorShape) -> TensorShape:
        return self.rnn.compute_output_shape(input_shape)
