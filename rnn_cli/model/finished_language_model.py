"""A language model as it is saved: stock Keras layers, and a graph that can carry its state."""

from dataclasses import dataclass

import keras
import numpy as np
from onnx import numpy_helper

from rnn_cli.model.builder import Network
from rnn_cli.model.onnx_graph import add_layers
from rnn_cli.model.recurrent import directions, unwrapped
from rnn_cli.system.onnx_builder import END, INT32, INT64, Graph, declare


@dataclass(frozen=True)
class FinishedLanguageModel:
    network: Network

    def to_keras(self) -> keras.Sequential:
        """It reads one way only, so padding on the right changes nothing, and it needs no mask."""
        kernel, bias = self.network.head.dense_weights()
        head = keras.layers.Dense(len(bias), "softmax", kernel_initializer="zeros", name="head")
        model = self.network.sequential([*map(unwrapped, self.network.body), head])
        head.set_weights([kernel, bias])
        return model

    def to_onnx(self) -> bytes:
        """It gives the `logits` of each next token, and the `log_probabilities` of those given.

        It starts from zeros, or from a `state` that an earlier call gave as its `next_state`.
        """
        graph = Graph()
        kernel, bias = self.network.head.dense_weights()
        first_states = self._add_first_states(graph)
        states = add_layers(graph, self.network.body, "tokens")
        last_states = []
        recurrences = [node for node in graph.nodes if node.op_type in ("RNN", "LSTM", "GRU")]
        for node, own in zip(recurrences, first_states, strict=True):
            node.input.extend(own)
            node.output.extend(f"last_{name}" for name in own)
            last_states += node.output[1:]
        graph("Concat", *last_states, axis=2, name="next_state")

        logits = graph("Add", graph("MatMul", states, kernel), bias, name="logits")
        before = graph("LogSoftmax", graph("Slice", logits, [0], [-1], [1]))
        given = graph(
            "Unsqueeze", graph("Cast", graph("Slice", "tokens", [1], [END], [1]), to=INT64), [2]
        )
        found = graph("GatherElements", before, given, axis=2)
        graph("Pad", found, [0, 1, 0, 0, 0, 0], name="log_probabilities")

        width = sum(map(sum, self._state_widths()))
        inputs = [
            declare("tokens", "batch", "time", kind=INT32),
            declare("state", 1, "states", width),
        ]
        outputs = [
            declare("logits", "batch", "time", len(bias)),
            declare("log_probabilities", "batch", "time", 1),
            declare("next_state", 1, "batch", width),
            declare("embedding", "batch", "time", "size"),
        ]
        return graph.serialised(inputs, outputs)

    def _state_widths(self) -> list[list[int]]:
        """For each recurrent layer: its state's, and an LSTM's memory's."""
        rnns = [rnn for layer in self.network.body for rnn in directions(layer)]
        return [list(keras.tree.flatten(rnn.cell.state_size)) for rnn in rnns]

    def _add_first_states(self, graph: Graph) -> list[list[str]]:
        widths = self._state_widths()
        zeros = np.zeros((1, 1, sum(map(sum, widths))), np.float32)
        graph.constants.append(numpy_helper.from_array(zeros, "state"))  # an input's default
        shape = graph("Concat", [1], graph.size("tokens", 0), [1], axis=0)
        names = [[f"state_{n}_{part}" for part in range(len(own))] for n, own in enumerate(widths)]
        flat_widths = [width for own in widths for width in own]
        outputs = [name for own in names for name in own]
        graph.add("Split", [graph("Expand", "state", shape), flat_widths], outputs, {"axis": 2})
        return names
