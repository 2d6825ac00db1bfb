"""Keras layers as the nodes of an ONNX graph, on the native RNN, LSTM and GRU operators.

Batch and length are free, and each text's length is worked out from the padding.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import chain
from typing import Any

import keras
import numpy as np
from onnx import numpy_helper

from rnn_cli.model.embedding import PackedEmbedding
from rnn_cli.model.masked import MaskedConv1D, MaskedGlobalPooling1D, MaskedMaxPooling1D
from rnn_cli.model.recurrent import cell_name, rnn_directions, unwrapped
from rnn_cli.system.onnx_builder import END, INT32, RECURRENT_OPERATORS, Graph


def add_layers(graph: Graph, layers: list[keras.layers.Layer], x: str) -> str:
    for layer in map(unwrapped, layers):
        x = CONVERTERS[type(layer)](graph, layer, x)
    return x


def add_stateful_layers(graph: Graph, layers: list[keras.layers.Layer], x: str) -> tuple[str, int]:
    """Add layers whose state goes in as `state` and comes out as `next_state`.

    That is (1, batch, width), with each layer's state and any memory, and defaults to zeros.
    Returns the output and the width.
    """
    rnns = [rnn for layer in layers for rnn in rnn_directions(layer)]
    widths = [list(keras.tree.flatten(rnn.cell.state_size)) for rnn in rnns]
    names = [
        [f"state_{n}_{part}" for part in range(len(layer_widths))]
        for n, layer_widths in enumerate(widths)
    ]
    flat_widths = list(chain.from_iterable(widths))
    zeros = np.zeros((1, 1, sum(flat_widths)), np.float32)
    graph.constants.append(numpy_helper.from_array(zeros, "state"))  # an input's default
    state = graph("Expand", "state", graph("Concat", [1], graph.axis_length(x, 0), [1], axis=0))
    graph.add("Split", [state, flat_widths], list(chain.from_iterable(names)), {"axis": 2})

    x = add_layers(graph, layers, x)
    last_states = []
    recurrences = [node for node in graph.nodes if node.op_type in ("RNN", "LSTM", "GRU")]
    for node, state_names in zip(recurrences, names, strict=True):
        node.input.extend(state_names)
        node.output.extend(f"last_{name}" for name in state_names)
        last_states += node.output[1:]
    graph("Concat", *last_states, axis=2, name="next_state")
    return x, sum(flat_widths)


def _embedding(graph: Graph, layer: keras.layers.Embedding, ids: str) -> str:
    graph.mask = graph("Unsqueeze", graph.nonzero(ids), [2])
    return graph("Identity", graph.gather_rows(layer.embeddings.numpy(), ids), name="embedding")


def _packed_embedding(graph: Graph, layer: PackedEmbedding, packed: str) -> str:
    """Add ONNX nodes that look up word and subword vectors, and append the dense features."""

    def ids(start: int, stop: int) -> str:
        return graph("Cast", graph("Slice", packed, [start], [stop], [2]), to=INT32)

    numbers_from = 1 + layer.subword_slots
    graph.mask = graph.nonzero(ids(0, 1))
    vectors = graph.gather_rows(layer.words.embeddings.numpy(), graph("Squeeze", ids(0, 1), [2]))
    if layer.subwords is not None:
        table = layer.subwords.embeddings.numpy()
        table[0] = 0  # an empty slot adds nothing
        subwords = graph.constant(table)
        # A slot at a time: all at once would take 24 times the memory.
        slots = (graph("Squeeze", ids(slot, slot + 1), [2]) for slot in range(1, numbers_from))
        total = reduce(partial(graph, "Add"), (graph("Gather", subwords, slot) for slot in slots))
        counts = graph("ReduceSum", graph.nonzero(ids(1, numbers_from)), [2])
        vectors = graph("Add", vectors, graph("Div", total, graph("Max", counts, np.float32(1))))
    vectors = graph("Identity", vectors, name="embedding")
    return graph("Concat", vectors, graph("Slice", packed, [numbers_from], [END], [2]), axis=2)


def _convolution(graph: Graph, layer: MaskedConv1D, x: str) -> str:
    reach = layer.kernel_size[0] - 1
    kernel = layer.kernel.numpy().transpose(2, 1, 0)  # (filters, channels, taps)
    x = graph("Transpose", graph("Mul", x, graph.mask), perm=[0, 2, 1])
    x = graph("Conv", x, kernel, layer.bias.numpy(), pads=[reach // 2, reach - reach // 2])
    return graph("Transpose", graph("Relu", x), perm=[0, 2, 1])


def _max_pooling(graph: Graph, layer: MaskedMaxPooling1D, x: str) -> str:
    size = layer.pool_size
    x = graph("Transpose", graph("Mul", x, graph.mask), perm=[0, 2, 1])
    x = graph("MaxPool", x, kernel_shape=[size], strides=[size], pads=[0, size - 1])
    graph.mask = graph("Slice", graph.mask, [0], [END], [1], [size])
    return graph("Transpose", x, perm=[0, 2, 1])


def _recurrent(graph: Graph, layer: keras.layers.Layer, x: str) -> str:
    """Add a recurrent layer, in one direction or both, as ONNX's RNN, LSTM or GRU operator."""
    rnns = rnn_directions(layer)
    operator, gate_order, attributes = RECURRENT_OPERATORS[cell_name(rnns[0])]

    def reordered(weight: np.ndarray) -> np.ndarray:
        gates = np.split(weight, len(gate_order), axis=-1)
        return np.concatenate([gates[gate] for gate in gate_order], axis=-1)

    def biases(bias: np.ndarray) -> np.ndarray:
        """Return an input bias and a recurrent bias. Only Keras's GRU has the second."""
        return reordered(bias if bias.ndim == 2 else np.stack([bias, 0 * bias])).ravel()

    inputs = [
        graph("Transpose", x, perm=[1, 0, 2]),
        np.stack([reordered(rnn.cell.kernel.numpy()).T for rnn in rnns]),
        np.stack([reordered(rnn.cell.recurrent_kernel.numpy()).T for rnn in rnns]),
        np.stack([biases(rnn.cell.bias.numpy()) for rnn in rnns]),
        graph("Cast", graph("ReduceSum", graph.mask, [1, 2], keepdims=0), to=INT32),
    ]
    direction = "bidirectional" if len(rnns) == 2 else "forward"
    attributes = attributes | {"hidden_size": rnns[0].units, "direction": direction}
    # The operator's outputs: (time, directions, batch, units), then (directions, batch, units).
    outputs = [layer.name] if layer.return_sequences else ["", layer.name]
    graph.add(operator, inputs, outputs, attributes)
    order = [2, 0, 1, 3] if layer.return_sequences else [1, 0, 2]
    states = graph("Transpose", layer.name, perm=order)  # (batch, [time,] directions, units)
    merge_mode = getattr(layer, "merge_mode", "concat")
    if merge_mode == "concat":
        return graph("Reshape", states, [0] * (len(order) - 2) + [-1])
    reduction = {"sum": "ReduceSum", "ave": "ReduceMean", "mul": "ReduceProd"}[merge_mode]
    return graph(reduction, states, [-2], keepdims=0)


def _global_pooling(graph: Graph, layer: MaskedGlobalPooling1D, x: str) -> str:
    """Add ONNX nodes for masked max or mean pooling over time."""

    def largest() -> str:
        padding = graph("Sub", np.float32(1), graph.mask)
        lowered = graph("Add", x, graph("Mul", padding, np.float32(layer.BELOW_ANY_STATE)))
        return graph("ReduceMax", lowered, [1], keepdims=0)

    def mean() -> str:
        total = graph("ReduceSum", graph("Mul", x, graph.mask), [1], keepdims=0)
        return graph("Div", total, graph("ReduceSum", graph.mask, [1], keepdims=0))

    return graph("Concat", *({"max": largest, "mean": mean}[p]() for p in layer.parts), axis=1)


def _dense(graph: Graph, layer: keras.layers.Dense, x: str) -> str:
    return graph("Relu", graph("Gemm", x, *layer.get_weights()))


CONVERTERS: dict[type, Callable[[Graph, Any, str], str]] = {
    keras.layers.Embedding: _embedding,
    PackedEmbedding: _packed_embedding,
    keras.layers.Dropout: lambda graph, layer, x: x,
    MaskedConv1D: _convolution,
    MaskedMaxPooling1D: _max_pooling,
    keras.layers.SimpleRNN: _recurrent,
    keras.layers.LSTM: _recurrent,
    keras.layers.GRU: _recurrent,
    keras.layers.Bidirectional: _recurrent,
    MaskedGlobalPooling1D: _global_pooling,
    keras.layers.Dense: _dense,
}
