"""Builds Keras layers from a model spec: a body that encodes a text, and the task's head."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import keras
import numpy as np
from keras.layers import Layer

from rnn_cli.config.model_spec import InputSizes, LayerSpec, ModelSpec
from rnn_cli.config.schema import Config
from rnn_cli.model.embedding import PackedEmbedding
from rnn_cli.model.masked import KeepMask, MaskedConv1D, MaskedGlobalPooling1D, MaskedMaxPooling1D
from rnn_cli.model.recurrent import CELL_LAYERS, cell_name, rnn_directions, suppress_mask_warning

LAYERS = {
    "Embedding": keras.layers.Embedding,
    "PackedEmbedding": PackedEmbedding,
    "Dense": keras.layers.Dense,
    "Dropout": keras.layers.Dropout,
    "Conv1D": MaskedConv1D,
    "MaxPooling1D": MaskedMaxPooling1D,
    "GlobalPooling1D": MaskedGlobalPooling1D,
    **{kind.__name__: kind for kind in CELL_LAYERS.values()},
}


@dataclass(frozen=True)
class KerasNetwork:
    inputs: InputSizes
    body: list[Layer]  # (batch, time[, channels]) to (batch, [time,] width)
    head: Layer
    table: keras.layers.Embedding

    @cached_property
    def model(self) -> keras.Sequential:
        return self.sequential([*self.body, self.head])

    def sequential(self, layers: list[Layer], name: str = "rnn") -> keras.Sequential:
        """Stack any layers on this network's kind of input."""
        channels = self.inputs.channels
        shape, dtype = ((None, channels), "float32") if channels > 1 else ((None,), "int32")
        with suppress_mask_warning():
            return keras.Sequential([keras.Input(shape, dtype=dtype), *layers], name=name)


def build_network(
    config: Config,
    model_spec: ModelSpec,
    vectors: np.ndarray | None = None,
    make_head: Callable[[LayerSpec, keras.layers.Embedding], Layer] | None = None,
) -> KerasNetwork:
    """Build and initialize the Keras layers of a spec. `vectors` initialize the embedding."""
    with seeded(config.training.seed):
        body = [make_layer(layer_spec) for layer_spec in model_spec.body]
        table = body[0].words if isinstance(body[0], PackedEmbedding) else body[0]
        head = make_head(model_spec.head, table) if make_head else make_layer(model_spec.head)
        network = KerasNetwork(model_spec.inputs, body, head, table)
        _ = network.model  # which draws the weights
    if model_spec.chrono_steps is not None:
        chrono_initialize(body, model_spec.chrono_steps, config.training.seed)
    if vectors is not None:
        table.embeddings.assign(vectors)
    one_hot = config.embedding.kind == "one_hot"
    table.trainable = config.embedding.trainable or one_hot
    if one_hot:
        _fold_one_hot_into_embedding(body)
    return network


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed Python's generator for a block, since Keras seeds initializers and dropout from it."""
    before = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(before)


def make_layer(layer_spec: LayerSpec) -> Layer:
    """Create one spec's Keras layer, wrapped in `Bidirectional` and `KeepMask` where needed."""
    layer = LAYERS[layer_spec.kind](**layer_spec.options)
    if layer_spec.merge_mode:
        layer = keras.layers.Bidirectional(layer, layer_spec.merge_mode, name=f"bi_{layer.name}")
    if rnn_directions(layer) and layer_spec.has_time:
        return KeepMask(layer, name=f"masked_{layer.name}")
    return layer


def chrono_initialize(body: list[Layer], steps: int, seed: int) -> None:
    """Set the gate biases by chrono initialization (Tallec and Ollivier 2018).

    A forget gate whose bias is log(n) keeps its memory for about n steps, so each unit draws its
    own n, up to the longest text. Keras starts that bias at 1, which forgets in three or four.
    """
    rng = np.random.default_rng(seed)
    for rnn in (rnn for layer in body for rnn in rnn_directions(layer)):
        log_timescales = np.log(rng.uniform(1, max(steps - 1, 2), rnn.units))
        bias = rnn.cell.bias.numpy()
        if cell_name(rnn) == "lstm":  # [input, forget, candidate, output]
            bias[: 2 * rnn.units] = np.append(-log_timescales, log_timescales)
        elif cell_name(rnn) == "gru":  # ([of the input, of the state], [update, reset, candidate])
            bias[0, : rnn.units] = log_timescales
        rnn.cell.bias.assign(bias)


def _fold_one_hot_into_embedding(body: list[Layer]) -> None:
    """Make the embedding table the input weights of the layer after it.

    A one-hot vector times a weight matrix is one row of that matrix, so looking the row up is the
    same model without 3 GB a batch. The layer's own input weights become a fixed identity.
    """
    consumer = next(layer for layer in body[1:] if layer.weights)
    kernels = [rnn.cell.kernel for rnn in rnn_directions(consumer)] or [consumer.kernel]
    identity = np.eye(body[0].output_dim, dtype=np.float32)
    if isinstance(consumer, MaskedConv1D):  # each tap takes its own part of the row
        parts = [np.stack(np.split(identity, consumer.kernel_size[0], axis=1))]
    else:  # as does each direction
        parts = np.split(identity, len(kernels), axis=1)
    for kernel, part in zip(kernels, parts, strict=True):
        kernel.assign(part)
        kernel.trainable = False
