"""The model that is saved: the network and the other members, each times its weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from rnn_cli.linear.base import EnsembleMember, EnsembleWeights
from rnn_cli.model.builder import KerasNetwork
from rnn_cli.model.linear_layers import SummedPaths, layer_from_recipe
from rnn_cli.model.onnx_graph import add_layers
from rnn_cli.system.onnx_builder import FLOAT, INT32, Graph, value_info

ACTIVATIONS = {"softmax": "Softmax", "sigmoid": "Sigmoid", "linear": "Identity"}  # ONNX's names


@dataclass(frozen=True)
class EnsembleModel:
    """The ensemble weights are folded into the members' own, so no runtime need know of them."""

    network: KerasNetwork
    members: Sequence[EnsembleMember]
    ensemble_weights: EnsembleWeights

    def to_keras(self) -> keras.Sequential:
        """Build a Keras model that sums the logits of the network and of the other members."""
        network = self.network
        activation = network.head.activation
        head = keras.layers.Dense(
            network.head.units,
            None if self.members else activation,
            kernel_initializer="zeros",
            name="head",
        )
        model = network.sequential([*network.body, head], "recurrent" if self.members else "rnn")
        head.set_weights(self._head_weights())
        if not self.members:
            return model
        recipes = [
            recipe
            for member, weight in self._weighted_members()
            for recipe in member.layers(weight)
        ]
        paths = SummedPaths([model, *map(layer_from_recipe, recipes)], name="paths")
        return network.sequential(
            [paths, keras.layers.Activation(activation, name="probabilities")]
        )

    def to_onnx(self) -> bytes:
        """Build an ONNX graph that gives `probabilities`, `logits` and each token's `embedding`."""
        graph = Graph()
        states = add_layers(graph, self.network.body, "tokens")
        kernel, bias = self._head_weights()
        parts = [graph("Gemm", states, kernel, bias)]
        for member, weight in self._weighted_members():
            parts += member.add_to_graph(graph, "tokens", weight)
        logits = graph("Sum", *parts, name="logits")
        graph(ACTIVATIONS[self.network.head.activation.__name__], logits, name="probabilities")
        outputs = [value_info(name, "batch", len(bias)) for name in ("probabilities", "logits")]
        return serialize_graph(graph, self.network, outputs)

    def _weighted_members(self) -> list[tuple[EnsembleMember, float]]:
        return list(zip(self.members, self.ensemble_weights.weights[1:], strict=True))

    def _head_weights(self) -> list[np.ndarray]:
        """Return the head's scaled kernel, and a bias that includes every member's."""
        kernel, bias = self.network.head.get_weights()
        network_weight = self.ensemble_weights.weights[0]
        bias = network_weight * bias + self.ensemble_weights.bias
        bias = bias + sum(weight * member.bias for member, weight in self._weighted_members())
        return [np.asarray(network_weight * kernel, np.float32), np.asarray(bias, np.float32)]


def serialize_graph(graph: Graph, network: KerasNetwork, outputs: list[Any]) -> bytes:
    """Serialize a graph with the Keras model's input, and with `embedding` as one more output."""
    channels = network.model.inputs[0].shape[2:]
    tokens = value_info("tokens", "batch", "time", *channels, kind=FLOAT if channels else INT32)
    return graph.serialize([tokens], [*outputs, value_info("embedding", "batch", "time", "size")])
