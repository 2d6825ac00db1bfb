"""Config to `keras.Sequential`: embedding, convolutions, recurrent layers, pooling, head."""

from collections.abc import Iterator

import keras
import numpy as np
from keras.layers import Layer

from rnn_cli.config.checks import first_layer_width
from rnn_cli.config.schema import Config, ModelConfig
from rnn_cli.data.labels import Labels
from rnn_cli.model.embedding import PackedEmbedding
from rnn_cli.model.masked import KeepMask, MaskedConv1D, MaskedGlobalPooling1D, MaskedMaxPooling1D
from rnn_cli.model.recurrent import CELL_LAYERS, directions
from rnn_cli.text.encoder import Encoder
from rnn_cli.text.subwords import SUBWORDS_PER_WORD


def build_model(
    config: Config, encoder: Encoder, labels: Labels, vectors: np.ndarray | None = None
) -> keras.Sequential:
    """`vectors` start the embedding table."""
    keras.utils.set_random_seed(config.training.seed)
    embedding, model = config.embedding, config.model
    one_hot = embedding.kind == "one_hot"
    size = first_layer_width(config) if one_hot else embedding.size
    size = size if vectors is None else vectors.shape[1]
    layers = [
        *_embedding(config, encoder, size),
        *_convolutions(model),
        *_recurrences(model),
        *_head(model, labels),
    ]
    network = keras.Sequential(layers, name="rnn")

    first = network.layers[0]
    table = first.words if isinstance(first, PackedEmbedding) else first
    if vectors is not None:
        table.embeddings.assign(vectors)
    table.trainable = embedding.trainable or one_hot
    if one_hot:
        _pass_rows_through(network)
    return network


def _embedding(config: Config, encoder: Encoder, size: int) -> Iterator[Layer]:
    rows, settings = encoder.vocabulary.table_rows, config.embedding
    slots = SUBWORDS_PER_WORD if encoder.subwords else 0
    if extra_channels := slots + (encoder.evidence.channels if encoder.evidence else 0):
        yield keras.Input((None, 1 + extra_channels), dtype="float32")
        yield PackedEmbedding(
            rows,
            size,
            subwords=len(encoder.subwords.ids) + 1 if encoder.subwords else 0,
            subword_slots=slots,
            dropout=settings.dropout,
            word_dropout=settings.word_dropout,
            name="embedding",
        )
        return
    yield keras.Input((None,), dtype="int32")
    yield keras.layers.Embedding(rows, size, mask_zero=True, name="embedding")
    if settings.dropout:
        yield keras.layers.Dropout(settings.dropout, name="embedding_dropout")
    if settings.word_dropout:
        whole_words = (None, None, 1)
        yield keras.layers.Dropout(settings.word_dropout, whole_words, name="word_dropout")


def _convolutions(model: ModelConfig) -> Iterator[Layer]:
    for number, block in enumerate(model.conv, 1):
        yield MaskedConv1D(
            block.filters,
            block.kernel_size,
            padding="same",
            activation="relu",
            name=f"conv_{number}",
        )
        if block.pool_size > 1:
            yield MaskedMaxPooling1D(block.pool_size, name=f"pool_{number}")


def _recurrences(model: ModelConfig) -> Iterator[Layer]:
    for number, units in enumerate(model.units, 1):
        all_states = number < len(model.units) or model.pooling != "last"
        layer = CELL_LAYERS[model.cell](
            units,
            return_sequences=all_states,
            dropout=model.input_dropout,
            recurrent_dropout=model.recurrent_dropout,
            name=f"{model.cell}_{number}",
        )
        if model.bidirectional:
            layer = keras.layers.Bidirectional(layer, model.merge_mode, name=f"bi_{layer.name}")
        yield KeepMask(layer, name=f"masked_{layer.name}") if all_states else layer
    if model.pooling != "last":
        yield MaskedGlobalPooling1D(model.pooling, name="pooling")


def _head(model: ModelConfig, labels: Labels) -> Iterator[Layer]:
    if model.dropout:
        yield keras.layers.Dropout(model.dropout, name="dropout")
    activation = "softmax" if labels.task == "multi-class" else "sigmoid"
    yield keras.layers.Dense(labels.outputs, activation, name="head")


def _pass_rows_through(network: keras.Sequential) -> None:
    """Make the embedding table the input weights of the layer after it.

    A one-hot vector times a weight matrix is one row of that matrix, so looking the row up is the
    same model without 3 GB a batch. The layer's own input weights become a fixed identity.
    """
    consumer = next(layer for layer in network.layers[1:] if layer.weights)
    kernels = [rnn.cell.kernel for rnn in directions(consumer)] or [consumer.kernel]
    identity = np.eye(network.layers[0].output_dim, dtype=np.float32)
    if isinstance(consumer, MaskedConv1D):  # each tap takes its own part of the row
        parts = [np.stack(np.split(identity, consumer.kernel_size[0], axis=1))]
    else:  # as does each direction
        parts = np.split(identity, len(kernels), axis=1)
    for kernel, part in zip(kernels, parts, strict=True):
        kernel.assign(part)
        kernel.trainable = False
