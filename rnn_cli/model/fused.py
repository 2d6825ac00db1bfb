"""Runs stock layers' own weights through the fused kernels."""

from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf
from keras.layers import Dropout, Embedding, Layer

from rnn_cli.kernels.by_token import TokenRecurrence
from rnn_cli.kernels.lookup import Lookup
from rnn_cli.kernels.pooling import PoolingKernel
from rnn_cli.kernels.recurrence import Recurrence
from rnn_cli.kernels.stack import Stack
from rnn_cli.model.embedding import PackedEmbedding
from rnn_cli.model.masked import MaskedGlobalPooling1D, TensorShape
from rnn_cli.model.recurrent import cell_name, rnn_directions, unwrapped

MERGES = {"mul": tf.multiply, "ave": lambda first, second: (first + second) / 2}


def fuse(layers: list[Layer]) -> Iterator[Layer]:
    """Replace each recurrent layer, with its embedding and pooling, by a `Fused` layer."""
    rest = list(layers)
    while rest:
        before = rest[
            : next((i for i, layer in enumerate(rest) if rnn_directions(layer)), len(rest))
        ]
        rest = rest[len(before) :]
        embedding, word_dropout = _fusable_embedding(before) if rest else (None, None)
        if embedding is None:
            yield from before
        if rest:
            recurrent = unwrapped(rest.pop(0))
            is_side_by_side = getattr(recurrent, "merge_mode", "concat") == "concat"
            pools = rest and isinstance(rest[0], MaskedGlobalPooling1D) and is_side_by_side
            yield Fused(recurrent, embedding, word_dropout, rest.pop(0) if pools else None)


def _fusable_embedding(layers: list[Layer]) -> tuple[Layer | None, Dropout | None]:
    """Return the embedding and its word dropout, if a `Fused` layer can absorb these layers."""
    match layers:
        case [Embedding() as table]:
            return table, None
        case [Embedding() as table, Dropout() as dropout] if dropout.noise_shape:
            return table, dropout
        case [PackedEmbedding(subwords=None) as packed] if not packed.dropout.rate:
            return packed.words, packed.word_dropout
        case [PackedEmbedding() as packed]:
            return packed, None
    return None, None


def _merge_function(recurrent: Layer) -> Any:
    """Return the TensorFlow function for a merge mode that the kernels lack, if any."""
    return MERGES.get(getattr(recurrent, "merge_mode", ""))


class Fused(Layer):
    """Computes what its stock layers would, from their weights and their dropout seeds."""

    def __init__(
        self,
        recurrent: Layer,
        embedding: Layer | None = None,
        word_dropout: Dropout | None = None,
        pooling: MaskedGlobalPooling1D | None = None,
    ) -> None:
        """Set up the kernel stack for a recurrent layer, and for any embedding and pooling."""
        super().__init__()
        # A checkpoint lists the optimizer's moments in the order of these attributes' weights.
        self.packed = embedding if isinstance(embedding, PackedEmbedding) else None
        self.recurrent = recurrent
        self.embedding = embedding
        self.word_dropout = word_dropout
        self.pooling = pooling
        self.carries_state = False  # in training, from each batch to the next
        self.keeps_time = recurrent.return_sequences and pooling is None
        rnn = rnn_directions(recurrent)[0]
        features = rnn.cell.kernel.shape[0]
        table = embedding if isinstance(embedding, Embedding) else None
        by_token = table is not None and word_dropout is None and not rnn.dropout
        recurrence = TokenRecurrence if by_token else Recurrence
        self.stack = Stack(
            None if table is None or by_token else Lookup(),
            recurrence(cell_name(rnn), features, rnn.units, all_states=rnn.return_sequences),
            None if pooling is None else PoolingKernel(pooling.parts),
            adds_directions=getattr(recurrent, "merge_mode", None) == "sum",
        )
        self.copy_frozen_table()
        self.built = True

    def copy_frozen_table(self) -> None:
        """Give the kernels their own copy of a frozen embedding, to spare one at every step."""
        if isinstance(self.embedding, Embedding) and not self.embedding.trainable:
            self.stack.frozen_table = self.embedding.embeddings.numpy()

    def reset_state(self) -> None:
        self.stack.carried = None

    def call(self, inputs: tf.Tensor, mask: Any = None, training: bool = False) -> tf.Tensor:
        """Run the stack on the NumPy kernels, with their backward pass as a custom gradient."""
        mask = self._input_mask(inputs, mask)
        cells = [r.cell for r in rnn_directions(self.recurrent)]
        ones = tf.ones([tf.shape(inputs)[0], cells[0].kernel.shape[0]])
        keep_inputs = tf.stack([_dropout_mask(cell, ones) if training else ones for cell in cells])
        keep_words = tf.ones_like(mask, tf.float32)
        if self.word_dropout is not None:
            keep_words = self.word_dropout(keep_words[..., None], training=training)[..., 0]
        tokens = 0
        sources = [inputs]
        if self.packed is not None:
            tokens = inputs
            sources = [self.packed.vectors(inputs, training)]
        elif self.embedding is not None:
            tokens = inputs
            sources = self.embedding.trainable_weights
        weights = [w for cell in cells for w in (cell.kernel, cell.recurrent_kernel, cell.bias)]
        *leading, width = self.compute_output_shape(inputs.shape)
        merge = _merge_function(self.recurrent)

        forward = (
            self.stack.forward_stateful if training and self.carries_state else self.stack.forward
        )

        @tf.custom_gradient
        def run(*tensors: tf.Tensor) -> Any:
            """Run the forward kernel, and return its output and its gradient function."""
            # The tape stays on the NumPy side, since TensorFlow would copy it. A ticket stands in.
            arguments = [mask, tokens, keep_words, keep_inputs, *tensors]
            out, ticket = tf.numpy_function(forward, arguments, [tf.float32, tf.int64])
            out.set_shape([*leading, 2 * width if merge else width])

            def gradients(d_out: tf.Tensor) -> list[tf.Tensor]:
                kinds = [tf.float32] * len(tensors)
                results = tf.numpy_function(self.stack.backward, [ticket, d_out], kinds)
                for result, tensor in zip(results, tensors, strict=True):
                    result.set_shape(tensor.shape)
                return results

            return out, gradients

        out = run(*map(tf.convert_to_tensor, [*sources, *weights]))
        return merge(*tf.split(out, 2, axis=-1)) if merge else out

    def _input_mask(self, inputs: tf.Tensor, mask: Any) -> Any:
        if self.embedding is None:
            return mask
        return keras.ops.not_equal(inputs if len(inputs.shape) == 2 else inputs[..., 0], 0)

    def compute_mask(self, inputs: tf.Tensor, mask: Any = None) -> Any:
        return self._input_mask(inputs, mask) if self.keeps_time else None

    def compute_output_shape(self, input_shape: TensorShape) -> TensorShape:
        shape = self.recurrent.compute_output_shape((*input_shape[:2], None))
        return shape if self.pooling is None else self.pooling.compute_output_shape(shape)


def _dropout_mask(cell: Layer, ones: tf.Tensor) -> tf.Tensor:
    """Draw the same input dropout mask that the Keras layer would."""
    mask = cell.get_dropout_mask(ones)
    cell.reset_dropout_mask()
    return ones if mask is None else mask
