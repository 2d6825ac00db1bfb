"""A saved network, run step by step through its own Keras cells, with all that it computes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.model.linear_layers import SummedPaths  # first, as it chooses how TensorFlow starts
from rnn_cli.model.masked import MaskedConv1D, MaskedGlobalPooling1D, MaskedMaxPooling1D
from rnn_cli.model.recurrent import cell_name, rnn_directions, tensorflow_context, unwrapped

# isort: split
import keras
import tensorflow as tf

MERGES = {
    "concat": lambda both: tf.concat(both, axis=-1),
    "sum": tf.add_n,
    "ave": lambda both: tf.add_n(both) / 2,
    "mul": lambda both: both[0] * both[1],
}


class CellTrace(NamedTuple):
    """One direction of one layer. The arrays are (steps, units), in the text's order."""

    cell: str
    layer: int  # from 1
    direction: str
    gates: dict[str, np.ndarray]
    state: np.ndarray
    memory: np.ndarray | None
    gradient: np.ndarray  # (steps,): its norm, with respect to an LSTM's memory or else the state


class Trace(NamedTuple):
    vectors: np.ndarray  # (tokens, size): what the embedding gives
    cells: list[CellTrace]
    network_logits: np.ndarray  # its part of the logits, without the head's bias
    member_logits: np.ndarray
    logits: np.ndarray


@dataclass
class _Pass:
    """One direction's tensors, each in its own order of reading."""

    rnn: keras.layers.RNN
    layer: int
    inputs: tf.Tensor  # (steps, features)
    # A zero is added to each state. The gradient by that zero is the gradient by the state.
    probes: list[tf.Tensor]
    states: list[tf.Tensor]


class UnrolledNetwork:
    """Traces a Sequential with a Dense head. A task with another head subclasses it."""

    def __init__(self, model: keras.Sequential) -> None:
        first = model.layers[0]
        network, *self._linear = first.paths if isinstance(first, SummedPaths) else [model]
        self._embedding, *self._body, self.head = network.layers
        self._loops: dict[int, Any] = {}

    @tensorflow_context()
    def trace(self, batch: np.ndarray, weights: np.ndarray) -> Trace:
        """Run one text, and record its gates, its states and the gradient of `logits * weights`."""
        passes: list[_Pass] = []
        with tf.GradientTape() as tape:
            vectors = x = tf.identity(self._embedding(batch))
            for layer in self._body:
                x = self._apply_layer(layer, x, passes, tape)
            by_network = self.head_scores(x)
            score = tf.reduce_sum(by_network * weights.astype(np.float32))
        probes = [each.probes for each in passes]
        gradients = tape.gradient(score, probes, unconnected_gradients="zero")
        linear = sum((member(batch).numpy()[0] for member in self._linear), np.zeros(weights.shape))
        size = getattr(self._embedding, "words", self._embedding).output_dim
        return Trace(
            vectors=vectors.numpy()[0, :, :size],
            cells=list(map(_cell_trace, passes, gradients)),
            network_logits=by_network.numpy(),
            member_logits=linear,
            logits=self.logits(x, batch) + linear,
        )

    def head_scores(self, states: tf.Tensor) -> tf.Tensor:
        """Return the network's part of the logits, without the bias."""
        return (states @ self.head.kernel)[0]

    def logits(self, states: tf.Tensor, batch: np.ndarray) -> np.ndarray:
        return self.head_scores(states).numpy() + self.head.bias.numpy()

    def _apply_layer(self, layer: Any, x: tf.Tensor, passes: list[_Pass], tape: Any) -> tf.Tensor:
        """Apply one layer. A recurrent one is unrolled, with a probe added to each state."""
        if isinstance(layer, MaskedConv1D | MaskedMaxPooling1D | MaskedGlobalPooling1D):
            return layer(x, mask=no_padding(x))
        if not rnn_directions(layer):
            return layer(x)
        depth = passes[-1].layer + 1 if passes else 1
        outputs = []
        for rnn in rnn_directions(layer):
            inputs = x[0, ::-1] if rnn.go_backwards else x[0]
            count = 2 if cell_name(rnn) == "lstm" else 1
            probes = [tf.zeros((len(inputs), rnn.units)) for _ in range(count)]
            tape.watch(probes)
            states = self._loop(rnn)(inputs, probes)
            passes.append(_Pass(rnn, depth, inputs, probes, states))
            in_text_order = states[0][::-1] if rnn.go_backwards else states[0]
            outputs.append(in_text_order if rnn.return_sequences else states[0][-1])
        return MERGES[getattr(unwrapped(layer), "merge_mode", "concat")](outputs)[None]

    def _loop(self, rnn: keras.layers.RNN) -> Any:
        """Return a compiled scan over an RNN's cell, since a Python loop would take seconds."""

        def step(states: list[tf.Tensor], given: Any) -> list[tf.Tensor]:
            x, probes = given
            _, new_states = rnn.cell(x[None], [state[None] for state in states])
            return [new[0] + probe for new, probe in zip(new_states, probes, strict=True)]

        def loop(inputs: tf.Tensor, probes: list[tf.Tensor]) -> list[tf.Tensor]:
            return tf.scan(step, (inputs, probes), [tf.zeros(rnn.units) for _ in probes])

        compiled = tf.function(loop, autograph=False, reduce_retracing=True)
        return self._loops.setdefault(id(rnn), compiled)


def no_padding(x: tf.Tensor) -> tf.Tensor:
    return tf.ones(x.shape[:2], bool)


def _cell_trace(recorded: _Pass, gradients: list[tf.Tensor]) -> CellTrace:
    """Collect one direction's gates, states and gradient norms, in the text's order."""
    order = slice(None, None, -1 if recorded.rnn.go_backwards else 1)
    state, *memory = (each.numpy() for each in recorded.states)
    gates = _gates(recorded.rnn, recorded.inputs.numpy(), np.pad(state, [(1, 0), (0, 0)])[:-1])
    by_unit, *by_memory = (tf.convert_to_tensor(each).numpy().astype(float) for each in gradients)
    if memory:
        # The memory also acts through this step's state, h = o tanh(c). Without that path, the
        # last step's gradient would be the state's and every other one mostly the memory's.
        by_unit = by_memory[0] + by_unit * gates["output"] * (1 - np.tanh(memory[0]) ** 2)
    return CellTrace(
        cell=cell_name(recorded.rnn),
        layer=recorded.layer,
        direction="backward" if recorded.rnn.go_backwards else "forward",
        gates={name: values[order] for name, values in gates.items()},
        state=state[order],
        memory=memory[0][order] if memory else None,
        gradient=np.linalg.norm(by_unit, axis=1)[order],
    )


def _gates(
    rnn: keras.layers.RNN, inputs: np.ndarray, previous_states: np.ndarray
) -> dict[str, np.ndarray]:
    """Recompute a cell's gate activations from its weights, since Keras does not return them."""
    kernel, recurrent_kernel, bias = rnn.cell.get_weights()
    sums = inputs @ kernel + previous_states @ recurrent_kernel + np.atleast_2d(bias).sum(axis=0)
    parts = np.split(tf.sigmoid(sums).numpy(), sums.shape[1] // rnn.units, axis=1)
    gate_indices = {
        "lstm": {"input": 0, "forget": 1, "output": 3},
        "gru": {"update": 0, "reset": 1},
    }
    return {name: parts[index] for name, index in gate_indices.get(cell_name(rnn), {}).items()}
