"""The first layer where a position carries more than an id."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from rnn_cli.model.masked import TensorShape, saveable


@saveable
class PackedEmbedding(keras.layers.Layer):
    """Unpacks (batch, time, [id, subword ids, features]) into [word vector, features]."""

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
        """Create the word table, any subword table, and their dropout."""
        super().__init__(**kwargs)
        self.subword_slots = subword_slots
        self.words = keras.layers.Embedding(words, size, name="words")
        self.subwords = (
            keras.layers.Embedding(subwords, size, name="subwords") if subwords else None
        )
        self.dropout = keras.layers.Dropout(dropout)
        self.word_dropout = keras.layers.Dropout(word_dropout, noise_shape=(None, None, 1))

    def build(self, input_shape: TensorShape) -> None:
        self.words.build()
        if self.subwords is not None:
            self.subwords.build()

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        features = inputs[..., 1 + self.subword_slots :]
        return tf.concat([self.vectors(inputs, training), features], axis=-1)

    def vectors(self, inputs: tf.Tensor, training: bool) -> tf.Tensor:
        """Look up each position's word vector, add its subwords' mean, and apply dropout."""
        ids = tf.cast(inputs[..., : 1 + self.subword_slots], tf.int32)
        if self.subwords is None:
            vectors = self.words(ids[..., 0])  # (batch, time, size)
        else:
            vectors = self._with_subwords(ids, self.subwords)
        vectors = self.dropout(vectors, training=training)
        return self.word_dropout(vectors, training=training)

    def _with_subwords(self, ids: tf.Tensor, subwords: keras.layers.Embedding) -> tf.Tensor:
        """Return each word's vector plus its subwords' mean, computed once per distinct word."""
        rows = tf.reshape(ids, [-1, 1 + self.subword_slots])
        # Unknown words share an id, so a word is told by a 64-bit hash of its whole row.
        multipliers = np.random.default_rng(0).integers(2**62, size=rows.shape[1]) * 2 + 1
        distinct, indices = tf.unique(tf.reduce_sum(tf.cast(rows, tf.int64) * multipliers, axis=1))
        count = tf.size(distinct)
        rows = tf.gather(
            rows, tf.math.unsorted_segment_min(tf.range(tf.size(indices)), indices, count)
        )
        used = tf.where(rows[:, 1:] > 0)  # (used slots, [word, slot]); most are empty
        # Any operation but a gather would first copy the whole table.
        subword_ids, slots = tf.unique(tf.gather_nd(rows[:, 1:], used))
        subword_vectors = tf.gather(subwords.embeddings.value, subword_ids)
        # This changes no slot. It stops TensorFlow's graph optimiser from making that copy too.
        slots = tf.maximum(slots, 0)
        means = tf.sparse.segment_mean(subword_vectors, slots, used[:, 0], num_segments=count)
        vectors = tf.gather(self.words.embeddings.value, rows[:, 0]) + means
        return tf.gather(vectors, tf.reshape(indices, tf.shape(ids)[:2]))

    def compute_mask(self, inputs: tf.Tensor, mask: Any = None) -> Any:
        return keras.ops.not_equal(inputs[..., 0], 0)

    def compute_output_shape(self, input_shape: TensorShape) -> TensorShape:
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
