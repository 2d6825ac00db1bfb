"""The first layer where a position carries more than an id."""

from typing import Any

import keras
import tensorflow as tf

from rnn_cli.model.masked import Shape, saveable


@saveable
class PackedEmbedding(keras.layers.Layer):
    """Unpacks (batch, time, [id, subword ids, evidence]) into [word vector, evidence]."""

    def __init__(
        self,
        words: int,
        size: int,
        subwords: int = 0,
        subword_slots: int = 0,
        dropout: float = 0.0,
        word_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.subword_slots = subword_slots
        self.words = keras.layers.Embedding(words, size, name="words")
        self.subwords = (
            keras.layers.Embedding(subwords, size, name="subwords") if subwords else None
        )
        self.dropout = keras.layers.Dropout(dropout)
        self.word_dropout = keras.layers.Dropout(word_dropout, noise_shape=(None, None, 1))

    def build(self, input_shape: Shape) -> None:
        self.words.build()
        if self.subwords is not None:
            self.subwords.build()

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        evidence_from = 1 + self.subword_slots
        ids = tf.cast(inputs[..., :evidence_from], tf.int32)
        vectors = self.words(ids[..., 0])  # (batch, time, size)
        if self.subwords is not None:
            vectors = self._with_subwords(vectors, ids[..., 1:], self.subwords.embeddings)
        vectors = self.dropout(vectors, training=training)
        vectors = self.word_dropout(vectors, training=training)
        return tf.concat([vectors, inputs[..., evidence_from:]], axis=-1)

    def _with_subwords(self, vectors: tf.Tensor, ids: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
        """Each word plus the mean of its subwords. Most slots are empty, and are skipped."""
        slots = tf.reshape(ids, [-1, self.subword_slots])  # (positions, slots)
        used = tf.where(slots > 0)  # (used slots, [position, slot])
        # One spare entry in a spare position: given none, the gradient is uninitialised memory.
        entries = tf.concat([tf.gather_nd(slots, used), [0]], axis=0)
        positions = tf.concat([tf.cast(used[:, 0], tf.int32), tf.shape(slots)[:1]], axis=0)
        sums = tf.sparse.segment_sum(table, entries, positions)[:-1]
        counts = tf.reduce_sum(tf.cast(ids > 0, vectors.dtype), axis=-1, keepdims=True)
        return vectors + tf.reshape(sums, tf.shape(vectors)) / tf.maximum(counts, 1)

    def compute_mask(self, inputs: tf.Tensor, mask: Any = None) -> Any:
        return keras.ops.not_equal(inputs[..., 0], 0)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        evidence = input_shape[2] - 1 - self.subword_slots
        return *input_shape[:2], self.words.output_dim + evidence

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "words": self.words.input_dim,
            "size": self.words.output_dim,
            "subwords": self.subwords.input_dim if self.subwords is not None else 0,
            "subword_slots": self.subword_slots,
            "dropout": self.dropout.rate,
            "word_dropout": self.word_dropout.rate,
        }
