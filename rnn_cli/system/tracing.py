"""Runs NumPy code on the tensors of an ONNX graph, so that a formula is written once for both.

`np.sqrt(Traced(graph, "x")) * 2` adds a Sqrt and a Mul node. What is not listed here raises.
"""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rnn_cli.system.onnx_builder import FLOAT, INT64, Graph

OPERATORS = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.matmul: "MatMul",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.rint: "Round",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.maximum: "Max",
    np.minimum: "Min",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
}


class Traced(NDArrayOperatorsMixin):
    """A float32 or int64 tensor, or the booleans of a comparison."""

    def __init__(self, graph: Graph, name: str, kind: int = FLOAT) -> None:
        self.kind = kind
        self.graph = graph
        self.name = name

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> "Traced":
        names = [each.name if isinstance(each, Traced) else self._constant(each) for each in inputs]
        return Traced(self.graph, self.graph(operator, *names, **attributes), self.kind)

    def _constant(self, value: Any) -> np.ndarray:
        """Convert a value to a constant. An unsigned hash keeps its bits, and wraps as in NumPy."""
        return np.asarray(value).astype(np.int64 if self.kind == INT64 else np.float32)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> "Traced":
        return self.node(OPERATORS[function], *inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> "Traced":
        """Add the ONNX node for `np.where`, `np.clip` or `np.concatenate`."""
        if function is np.where:
            return self.node("Where", *inputs)
        if function is np.clip:
            return self.node("Clip", *inputs)
        if function is np.concatenate:
            return self.node("Concat", *inputs[0], **options)
        raise TypeError(f"np.{function.__name__} cannot be traced into an ONNX graph.")

    def __getitem__(self, index: tuple[slice, int]) -> "Traced":
        """Select one column, as in `x[:, 0]`."""
        return Traced(self.graph, self.graph("Gather", self.name, index[1], axis=1))

    def astype(self, kind: Any) -> "Traced":
        return Traced(self.graph, self.graph.to_float(self.name))

    def max(self, axis: int, keepdims: bool = False) -> "Traced":
        return self._reduced("ReduceMax", axis, keepdims)

    def sum(self, axis: int, keepdims: bool = False) -> "Traced":
        return self._reduced("ReduceSum", axis, keepdims)

    def prod(self, axis: int, keepdims: bool = False) -> "Traced":
        return self._reduced("ReduceProd", axis, keepdims)

    def _reduced(self, operator: str, axis: int, keepdims: bool) -> "Traced":
        return Traced(self.graph, self.graph(operator, self.name, [axis], keepdims=int(keepdims)))
