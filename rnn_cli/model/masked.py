"""Layers whose result does not depend on padding, where Keras's own would.

All of them take (batch, time, channels), padded on the right, with a mask of (batch, time).
"""

from typing import Any

import keras
import tensorflow as tf

from rnn_cli.config.model_spec import POOLED_PARTS
from rnn_cli.config.schema import Pooling

TensorShape = tuple[Any, ...]  # None for a free axis
saveable = keras.saving.register_keras_serializable("rnn")


def _zero_padding(inputs: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    return inputs * tf.cast(mask, inputs.dtype)[..., None]


@saveable
class KeepMask(keras.layers.Wrapper):
    """Passes the mask on past a recurrent layer, which uses it and then drops it."""

    def call(self, inputs: tf.Tensor, mask: Any = None, training: bool = False) -> tf.Tensor:
        return self.layer(inputs, mask=mask, training=training)

    def compute_mask(self, inputs: tf.Tensor, mask: Any = None) -> Any:
        return mask

    def compute_output_shape(self, input_shape: TensorShape) -> TensorShape:
        return self.layer.compute_output_shape(input_shape)


@saveable
class MaskedConv1D(keras.layers.Conv1D):
    """Sees zeros past a text's end, as it would if the text were alone."""

    def call(self, inputs: tf.Tensor, mask: Any = None) -> tf.Tensor:
        return super().call(_zero_padding(inputs, mask))

    def compute_mask(self, inputs: tf.Tensor, mask: Any = None) -> Any:
        return mask


@saveable
class MaskedMaxPooling1D(keras.layers.Layer):
    """Pools windows counted from a text's start, and keeps a last one that is not full.

    It follows a ReLU, so a zero in place of padding never beats a real value.
    """

    def __init__(self, pool_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pool_size = pool_size

    def call(self, inputs: tf.Tensor, mask: Any = None) -> tf.Tensor:
        missing = -tf.shape(inputs)[1] % self.pool_size
        whole_windows = tf.pad(_zero_padding(inputs, mask), [[0, 0], [0, missing], [0, 0]])
        return tf.nn.max_pool1d(whole_windows, self.pool_size, self.pool_size, "VALID")

    def compute_mask(self, inputs: tf.Tensor, mask: Any = None) -> Any:
        return mask[:, :: self.pool_size]

    def compute_output_shape(self, input_shape: TensorShape) -> TensorShape:
        return input_shape[0], None, input_shape[2]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"pool_size": self.pool_size}


@saveable
class MaskedGlobalPooling1D(keras.layers.Layer):
    """The maximum, the mean or both of a recurrent layer's states."""

    BELOW_ANY_STATE = -1e4  # states lie within ±1, and two directions summed within ±2

    def __init__(self, mode: Pooling, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mode = mode
        self.parts = POOLED_PARTS[mode]

    def call(self, inputs: tf.Tensor, mask: Any = None) -> tf.Tensor:
        """Pool the states over time, ignoring padding."""
        real = tf.cast(mask, inputs.dtype)[..., None]  # (batch, time, 1)
        count = tf.maximum(tf.reduce_sum(real, axis=1), 1)
        pool = {
            "max": lambda: tf.reduce_max(inputs + (1 - real) * self.BELOW_ANY_STATE, axis=1),
            "mean": lambda: tf.reduce_sum(inputs * real, axis=1) / count,
        }
        return tf.concat([pool[part]() for part in self.parts], axis=-1)

    def compute_mask(self, inputs: tf.Tensor, mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: TensorShape) -> TensorShape:
        return input_shape[0], input_shape[2] * len(self.parts)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"mode": self.mode}
