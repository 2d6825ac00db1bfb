"""A saved graph with its recurrence and pooling on the fused kernels, for scoring many texts.

They are several times as fast as onnxruntime's, but take a second to load. What comes before and
after them still runs on onnxruntime, and every weight is read from the graph.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.utils import Extractor

from rnn_cli.config.model_spec import InputSizes
from rnn_cli.kernels.frozen import FrozenRecurrence
from rnn_cli.kernels.pooling import PoolingKernel
from rnn_cli.system.onnx_builder import INT32, RECURRENT_OPERATORS, value_info
from rnn_cli.system.onnx_model import OnnxModel

CELL_OF = {operator.name: cell for cell, operator in RECURRENT_OPERATORS.items()}
POOLING_OF = {"ReduceMax": "max", "Div": "mean"}  # by the last operator of each
MAX_SUMS_BY_ID = 20_000_000  # numbers that may be worked out ahead, for all ids together


@dataclass(frozen=True)
class FusedGraph:
    before: OnnxModel  # from the tokens to the recurrence's input and each text's length
    before_outputs: list[str]
    recurrence: FrozenRecurrence
    pooling: list[str]
    after: OnnxModel  # from the tokens and the pooled states to the logits
    after_input: str

    def logits(self, batch: np.ndarray) -> np.ndarray:
        """Compute a batch's logits, with the recurrence and the pooling on the fused kernels."""
        if self.recurrence.takes_ids:
            channels = np.atleast_3d(batch)  # (batch, time, [id, features])
            ids = channels[..., 0]
            lengths = np.count_nonzero(ids, axis=1)
            states = self.recurrence.states(channels[..., 1:], lengths, ids)
        else:
            x, lengths = self.before.outputs(self.before_outputs, {"tokens": batch})
            # The kernels check no bounds, and the graph may be anyone's.
            lengths = lengths.reshape(len(x)).clip(0, x.shape[1]).astype(np.int64)
            states = self.recurrence.states(x, lengths)
        if self.pooling:
            states = PoolingKernel(self.pooling).forward(states, lengths)
        return self.after("logits", tokens=batch, **{self.after_input: states})


def fuse_graph(graph: bytes, sizes: InputSizes) -> FusedGraph | None:
    """Split an ONNX graph around its last recurrent layer, to run that on the fused kernels.

    Returns None if its directions are merged in any way but concatenation.
    """
    model = onnx.load_from_string(graph)
    nodes = list(model.graph.node)
    recurrent = [node for node in nodes if node.op_type in CELL_OF][-1]
    later = nodes[nodes.index(recurrent) + 1 :]
    operators = [node.op_type for node in later]
    if operators[:2] != ["Transpose", "Reshape"]:
        return None

    maker = {output: node for node in nodes for output in node.output}
    x = maker[recurrent.input[0]].input[0]  # before it is transposed to (time, batch, features)
    lengths = recurrent.input[4]
    pooled = later[operators.index("Gemm")].input[0]
    pooling = []
    if maker[pooled].op_type == "Concat":
        pooling = [POOLING_OF[maker[part].op_type] for part in maker[pooled].input]

    model.graph.value_info.extend(
        [
            value_info(x, "batch", "time", "features"),
            value_info(lengths, "batch", kind=INT32),
            value_info(pooled, "batch", "states"),
        ]
    )
    extractor = Extractor(model)
    before = OnnxModel(extractor.extract_model(["tokens"], [x, lengths]).SerializeToString())
    after = extractor.extract_model(["tokens", pooled], ["logits"])

    weights = _keras_weights(model, recurrent)
    sums = sum(kernel.shape[1] for kernel in weights[::3])
    earlier = {node.op_type for node in nodes[: nodes.index(recurrent)]}
    is_fed_by_table = not sizes.subword_slots and earlier.isdisjoint({"Conv", *CELL_OF})
    table = None
    if is_fed_by_table and sizes.words * (sums + sizes.dense_channels) <= MAX_SUMS_BY_ID:
        table = _embedding_table(before, x, sizes)
    cell = CELL_OF[recurrent.op_type]
    recurrence = FrozenRecurrence(cell, weights, all_states=bool(pooling), table=table)
    return FusedGraph(
        before=before,
        before_outputs=[x, lengths],
        recurrence=recurrence,
        pooling=pooling,
        after=OnnxModel(after.SerializeToString()),
        after_input=pooled,
    )


def _embedding_table(before: OnnxModel, x: str, sizes: InputSizes) -> np.ndarray:
    """Recover the (ids, size) embedding table, by running the graph on every id."""
    text = np.arange(sizes.words, dtype=np.int32)[None]
    if sizes.dense_channels:
        text = np.pad(
            text[..., None].astype(np.float32), [(0, 0), (0, 0), (0, sizes.dense_channels)]
        )
    (inputs,) = before(x, tokens=text)
    return inputs[:, : inputs.shape[1] - sizes.dense_channels]


def _keras_weights(model: Any, recurrent: Any) -> list[np.ndarray]:
    """Return each direction's kernel, recurrent kernel and bias, in Keras's gate order."""
    cell = CELL_OF[recurrent.op_type]
    keras_order = np.argsort(RECURRENT_OPERATORS[cell].gate_order)

    def reordered(weight: np.ndarray) -> np.ndarray:
        gates = np.split(weight, len(keras_order), axis=-1)
        return np.concatenate([gates[gate] for gate in keras_order], axis=-1)

    constants = {constant.name: constant for constant in model.graph.initializer}
    stacked = (numpy_helper.to_array(constants[name]) for name in recurrent.input[1:4])
    weights: list[np.ndarray] = []
    for kernel, recurrent_kernel, biases in zip(*stacked, strict=True):
        weights += map(reordered, (kernel.T, recurrent_kernel.T, biases.reshape(2, -1)))
    return weights
