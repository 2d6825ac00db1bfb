"""The model that is saved: the network and the linear paths, each times its share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from rnn_cli.linear.base import Blend, LinearPath
from rnn_cli.model.builder import Network
from rnn_cli.model.linear_layers import SummedPaths, linear_layer
from rnn_cli.model.onnx_graph import add_layers
from rnn_cli.system.onnx_builder import FLOAT, INT32, Graph, declare

ACTIVATIONS = {"softmax": "Softmax", "sigmoid": "Sigmoid", "linear": "Identity"}  # ONNX's names


@dataclass(frozen=True)
class FinishedModel:
    """The shares go into the weights, so no runtime need know of them."""

    network: Network
    linear: Sequence[LinearPath]
    blend: Blend

    def to_keras(self) -> keras.Sequential:
        network = self.network
        activation = network.head.activation
        head = keras.layers.Dense(
            network.head.units,
            None if self.linear else activation,
            kernel_initializer="zeros",
            name="head",
        )
        model = network.sequential([*network.body, head], "recurrent" if self.linear else "rnn")
        head.set_weights(self._head_weights())
        if not self.linear:
            return model
        recipes = [recipe for path, share in self._paths() for recipe in path.layers(share)]
        paths = SummedPaths([model, *map(linear_layer, recipes)], name="paths")
        return network.sequential(
            [paths, keras.layers.Activation(activation, name="probabilities")]
        )

    def to_onnx(self) -> bytes:
        """It gives the `probabilities`, their `logits` and each token's `embedding`."""
        graph = Graph()
        states = add_layers(graph, self.network.body, "tokens")
        kernel, bias = self._head_weights()
        parts = [graph("Gemm", states, kernel, bias)]
        for path, share in self._paths():
            parts += path.add_to_graph(graph, "tokens", share)
        logits = graph("Sum", *parts, name="logits")
        graph(ACTIVATIONS[self.network.head.activation.__name__], logits, name="probabilities")
        outputs = [declare(name, "batch", len(bias)) for name in ("probabilities", "logits")]
        return serialised(graph, self.network, outputs)

    def _paths(self) -> list[tuple[LinearPath, float]]:
        return list(zip(self.linear, self.blend.shares[1:], strict=True))

    def _head_weights(self) -> list[np.ndarray]:
        """Its bias stands for every path's."""
        kernel, bias = self.network.head.get_weights()
        own_share = self.blend.shares[0]
        bias = own_share * bias + self.blend.bias
        bias = bias + sum(share * path.bias for path, share in self._paths())
        return [np.asarray(own_share * kernel, np.float32), np.asarray(bias, np.float32)]


def serialised(graph: Graph, network: Network, outputs: list[Any]) -> bytes:
    """The graph takes what the Keras model takes, and gives each token's `embedding` too."""
    channels = network.model.inputs[0].shape[2:]
    tokens = declare("tokens", "batch", "time", *channels, kind=FLOAT if channels else INT32)
    return graph.serialised([tokens], [*outputs, declare("embedding", "batch", "time", "size")])
