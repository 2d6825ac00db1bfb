"""The linear and tree members of the ensemble as Keras layers, on the network's input."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from rnn_cli.linear.base import LayerRecipe
from rnn_cli.model.masked import TensorShape, saveable


@saveable
class Bag(keras.layers.Layer):
    """Logits from the TF-IDF of `keys`: ids and pairs of them, or with `slots`, subword ids.

    The key of a pair is the first id times `words`, plus the second.
    """

    def __init__(self, features: int, outputs: int, words: int, slots: int, **kwargs: Any) -> None:
        """Create the frozen keys, IDF and kernel."""
        super().__init__(**kwargs)
        self.outputs = outputs
        self.words = words
        self.slots = slots
        fixed = {"initializer": "zeros", "trainable": False, "autocast": False}
        self.keys = self.add_weight((features,), dtype="int64", **fixed)  # ascending
        self.idf = self.add_weight((features,), **fixed)
        self.kernel = self.add_weight((features, outputs), dtype="float16", **fixed)

    def build(self, input_shape: TensorShape) -> None:
        self.is_packed = len(input_shape) == 3

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        """Compute each text's unit-length TF-IDF vector times the kernel."""
        keys = self._keys_in(inputs)  # (batch, any number)
        features = self.keys.shape[0]
        indices = tf.searchsorted(self.keys.value, tf.reshape(keys, [-1]), out_type=tf.int64)
        indices = tf.reshape(tf.minimum(indices, features - 1), tf.shape(keys))
        matches = tf.where(tf.gather(self.keys.value, indices) == keys)
        cells = matches[:, 0] * features + tf.gather_nd(indices, matches)
        cells, _, counts = tf.unique_with_counts(cells)
        texts = cells // features
        indices = cells % features
        batch = tf.shape(keys)[0]

        values = (1 + tf.math.log(tf.cast(counts, tf.float32))) * tf.gather(self.idf.value, indices)
        rows = tf.cast(tf.gather(self.kernel.value, indices), tf.float32) * values[:, None]
        squares = tf.math.unsorted_segment_sum(values**2, texts, batch)[:, None]
        return tf.math.unsorted_segment_sum(rows, texts, batch) / tf.sqrt(
            tf.maximum(squares, 1e-12)
        )

    def _keys_in(self, inputs: tf.Tensor) -> tf.Tensor:
        if self.slots:
            subwords = tf.cast(inputs[..., 1 : 1 + self.slots], tf.int64)
            return tf.reshape(subwords, [tf.shape(inputs)[0], -1])
        ids = tf.cast(inputs[..., 0] if self.is_packed else inputs, tf.int64)
        return tf.concat([ids, ids[:, :-1] * self.words + ids[:, 1:]], axis=1)

    def compute_output_shape(self, input_shape: TensorShape) -> TensorShape:
        return input_shape[0], self.outputs

    def get_config(self) -> dict[str, Any]:
        sizes = {"outputs": self.outputs, "words": self.words, "slots": self.slots}
        return super().get_config() | {"features": self.keys.shape[0], **sizes}


@saveable
class MeanVector(keras.layers.Dense):
    """Logits from the unit-length mean of the last `width` channels."""

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width

    def build(self, input_shape: TensorShape) -> None:
        super().build((None, self.width))
        self.input_spec = None

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        total = tf.reduce_sum(inputs[..., -self.width :], axis=1)
        return super().call(tf.math.l2_normalize(total, axis=1))

    def compute_output_shape(self, input_shape: TensorShape) -> TensorShape:
        return input_shape[0], self.units

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"width": self.width}


@saveable
class SummedPaths(keras.layers.Layer):
    """Gives one input to each path, and adds up their logits."""

    def __init__(self, paths: Sequence[keras.layers.Layer], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.paths = list(paths)

    def build(self, input_shape: TensorShape) -> None:
        for path in self.paths:
            if not path.built:
                path.build(input_shape)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.add_n([path(inputs) for path in self.paths])

    def compute_output_shape(self, input_shape: TensorShape) -> TensorShape:
        return self.paths[-1].compute_output_shape(input_shape)

    def get_config(self) -> dict[str, Any]:
        paths = [keras.saving.serialize_keras_object(path) for path in self.paths]
        return super().get_config() | {"paths": paths}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "SummedPaths":
        paths = [keras.saving.deserialize_keras_object(path) for path in config["paths"]]
        return cls(**config | {"paths": paths})


@saveable
class Trees(SummedPaths):
    """Oblivious trees on some channels and the linear models' logits, added to those logits."""

    def __init__(self, channels: list[int], shape: list[int], share: float, **kwargs: Any) -> None:
        """Create the frozen weights of trees whose leaves have this `shape`."""
        super().__init__(**kwargs)
        self.channels = tuple(channels)
        self.share = share
        trees, leaves, outputs = shape
        levels = leaves.bit_length() - 1
        fixed = {"initializer": "zeros", "trainable": False, "autocast": False}
        self.bias = self.add_weight((outputs,), **fixed)
        self.features = self.add_weight((trees, levels), dtype="int64", **fixed)
        self.thresholds = self.add_weight((trees, levels), **fixed)
        self.leaves = self.add_weight(tuple(shape), **fixed)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        """Add the trees' leaf values to the linear members' logits."""
        row_values = tf.gather(inputs[:, 0], self.channels, axis=1)
        start = tf.zeros_like(row_values[:, :1]) + self.bias + sum(p(inputs) for p in self.paths)
        tested = tf.gather(tf.concat([row_values, start], axis=1), self.features.value, axis=1)
        is_above = tf.cast(tested > self.thresholds, tf.int32)  # (batch, trees, levels)
        leaf_ids = tf.reduce_sum(is_above * 2 ** tf.range(is_above.shape[2])[::-1], axis=2)
        leaf_values = tf.gather(self.leaves.value, tf.transpose(leaf_ids), batch_dims=1)
        return self.share * (start + tf.reduce_sum(leaf_values, axis=0))

    def compute_output_shape(self, input_shape: TensorShape) -> TensorShape:
        return input_shape[0], self.bias.shape[0]

    def get_config(self) -> dict[str, Any]:
        config = {"channels": list(self.channels), "shape": list(self.leaves.shape)}
        return super().get_config() | config | {"share": self.share}


LINEAR_LAYERS = {kind.__name__: kind for kind in (Bag, MeanVector, Trees)}


def layer_from_recipe(recipe: LayerRecipe) -> keras.layers.Layer:
    """Create the Keras layer that a recipe describes, and assign its weights."""
    kind = LINEAR_LAYERS[recipe.kind]
    if issubclass(kind, SummedPaths):
        layer = kind(**recipe.options, paths=list(map(layer_from_recipe, recipe.inner)))
    else:
        layer = kind(**recipe.options)
    if not layer.weights:
        layer.build(())
    for variable, value in zip(layer.weights, recipe.weights, strict=False):  # its own come first
        variable.assign(value)
    return layer
