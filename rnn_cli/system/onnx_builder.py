"""Writes an ONNX graph as calls: `graph("Add", x, y)` adds a node and names its result."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

OPSETS = {"": 18, "ai.onnx.ml": 3, "com.microsoft": 1}
IR_VERSION = 8
END = np.iinfo(np.int64).max
BOOL = TensorProto.BOOL
DOUBLE = TensorProto.DOUBLE
FLOAT = TensorProto.FLOAT
FLOAT16 = TensorProto.FLOAT16
INT32 = TensorProto.INT32
INT64 = TensorProto.INT64


class RecurrentOperator(NamedTuple):
    name: str
    gate_order: list[int]  # Keras's gates, in ONNX's order
    attributes: dict[str, int]  # that make it Keras's cell


RECURRENT_OPERATORS = {
    "simple_rnn": RecurrentOperator("RNN", [0], {}),
    "lstm": RecurrentOperator("LSTM", [0, 3, 1, 2], {}),
    "gru": RecurrentOperator("GRU", [0, 1, 2], {"linear_before_reset": 1}),
}


class Graph:
    """Nodes in order. `mask` names a float (batch, time, 1) that is 1 at real tokens."""

    def __init__(self, prefix: str = "") -> None:
        """Start an empty graph. A subgraph needs a `prefix`, since it sees the names around it."""
        self.prefix = prefix
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.mask = ""

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add a node. An input is a tensor's name, or an array or list that becomes a constant."""
        name = name or f"{self.prefix}{operator.lower()}_{len(self.nodes)}"
        self.add(operator, inputs, [name], attributes)
        return name

    def add(self, operator: str, inputs: Any, outputs: list[str], attributes: Any) -> None:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))

    def constant(self, value: Any) -> str:
        array = np.array(value, np.int64) if isinstance(value, list | int) else np.asarray(value)
        self.constants.append(
            numpy_helper.from_array(array, f"{self.prefix}constant_{len(self.constants)}")
        )
        return self.constants[-1].name

    def to_float(self, tensor: str) -> str:
        return self("Cast", tensor, to=FLOAT)

    def nonzero(self, ids: str) -> str:
        return self("Cast", self("Cast", ids, to=BOOL), to=FLOAT)

    def axis_length(self, tensor: str, axis: int) -> str:
        """Add a node for the length of one axis, as a list of one."""
        return self("Shape", tensor, start=axis, end=axis + 1)

    def arange(self, stop: str) -> str:
        """Add a node for 0, 1, ... below `stop`, which `axis_length` gave."""
        return self("Range", 0, self("Squeeze", stop), 1)

    def index_of(self, sorted_keys: np.ndarray, keys: str) -> str:
        """Add a node for the index of each int64 key in `sorted_keys`, or -1."""
        table = {"keys_int64s": sorted_keys.tolist(), "values_int64s": range(len(sorted_keys))}
        return self("LabelEncoder", keys, default_int64=-1, domain="ai.onnx.ml", **table)

    def unit_mean(self, vectors: str) -> str:
        """Add nodes for the unit-length mean of zero-padded (batch, time, width) vectors."""
        total = self("ReduceSum", vectors, [1], keepdims=0)
        return self("Div", total, self("Max", self("ReduceL2", total, [1]), np.float32(1e-12)))

    def gather_rows(self, table: np.ndarray, ids: str) -> str:
        """Add nodes for `table[ids]`. The table is stored in 8 bits if that is lossless."""
        if np.allclose(np.multiply(*quantize(table)), table, rtol=1e-6, atol=0):
            return self.gather_quantized_rows(table, ids)
        return self("Gather", table, ids)

    def include(self, model: bytes, inputs: dict[str, str]) -> str:
        """Add another graph, fed by these tensors, and return the prefix of its tensors' names."""
        prefix = f"part_{len(self.nodes)}/"
        other = compose.add_prefix(onnx.load_from_string(model), prefix, inplace=True).graph
        for name, tensor in inputs.items():
            self("Identity", tensor, name=prefix + name)
        self.nodes += other.node
        self.constants += other.initializer
        return prefix

    def gather_quantized_rows(self, table: np.ndarray, ids: str) -> str:
        """Add nodes for `table[ids]`, with the table stored as int8 and a scale for each row."""
        numbers, scales = quantize(table)
        rows = self("Cast", self("Gather", numbers, ids), to=FLOAT)
        return self("Mul", rows, self("Gather", scales, ids))

    def body(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        return helper.make_graph(self.nodes, "rnn", inputs, outputs, self.constants)

    def serialize(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> bytes:
        """Return the graph as the bytes of an ONNX model."""
        body = self.body(inputs, outputs)
        domains = sorted({"", *(node.domain for node in self.nodes)})
        opsets = [helper.make_opsetid(domain, OPSETS[domain]) for domain in domains]
        model = helper.make_model(
            body, opset_imports=opsets, ir_version=IR_VERSION, producer_name="rnn"
        )
        return model.SerializeToString()


def value_info(name: str, *shape: str | int, kind: int = FLOAT) -> Any:
    return helper.make_tensor_value_info(name, kind, shape)


def quantize(values: np.ndarray, bits: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Quantize to int8, and return the integers and a scale for each slice of the last axis."""
    largest = np.maximum(np.abs(values).max(axis=-1, keepdims=True), 1e-12).astype(np.float32)
    scales = largest / (2 ** (bits - 1) - 1)
    return np.rint(values / scales).astype(np.int8), scales
