"""The blocks that every family of encoders is made of, as nodes of an ONNX graph.

Between blocks, the tokens of all windows are the rows of one matrix: (tokens, width).

Each product rounds its input to bytes. If a number differs in its last bit on another CPU, it may
round the other way, and a few layers on, the whole vector differs by some percent. So every block
gives the same bits everywhere: products add integers, other sums are taken in float64, and the
rest are single operations that IEEE 754 fixes.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.system.onnx_builder import DOUBLE, Graph, quantize

MAX_POSITIONS = 20_000  # a table of more rows is that of the pieces
ORT_DOMAIN = "com.microsoft"  # onnxruntime's, in Python and in Node alike
GELU_INPUT_STEP = 1 / 64
GELU_OUTPUT_STEP = 1 / 256
MIN_GELU = -0.17
GELU_ZERO = 16  # the byte that stands for 0 after a GELU, which is hardly ever negative


class Heads(NamedTuple):
    num_heads: int
    width: int  # of each
    windows: str  # how many, as a list of one


@dataclass
class Blocks:
    graph: Graph
    weights: dict[str, np.ndarray]
    weight_bits: int
    # By a dense layer's name: its input, and (tokens, width) values that this takes on real text.
    dense_inputs: dict[str, str] = field(default_factory=dict)
    samples: dict[str, np.ndarray] = field(default_factory=dict)
    only_ids: np.ndarray | None = None  # if it will read no other pieces

    def rows(self, table: np.ndarray, ids: str) -> str:
        """Add an embedding look-up to the graph, quantized unless the weights are 32-bit."""
        if self.only_ids is not None and len(table) > MAX_POSITIONS:
            return self.graph(
                "Gather", table[self.only_ids], self.graph.index_of(self.only_ids, ids)
            )
        if self.weight_bits == 32:
            return self.graph("Gather", table, ids)
        return self.graph.gather_quantized_rows(table, ids)

    def layer_norm(self, x: str, name: str, epsilon: float) -> str:
        """Add a layer normalization to the graph, with its sums in float64."""
        g = self.graph

        def mean(values: str) -> str:
            return g.to_float(g("ReduceMean", g("Cast", values, to=DOUBLE), [1]))

        centred = g("Sub", x, mean(x))
        spread = g("Sqrt", g("Add", mean(g("Mul", centred, centred)), np.float32(epsilon)))
        scaled = g("Mul", g("Div", centred, spread), self.weights[f"{name}.weight"])
        bias = self.weights.get(f"{name}.bias")
        return scaled if bias is None else g("Add", scaled, bias)

    def gelu(self, x: str) -> str:
        """Add a GELU to the graph, rounding its input and output so that every CPU agrees.

        Its last bit differs between CPUs. The grids are chosen so that no result lies near the
        middle of two steps.
        """
        g = self.graph
        if self.weight_bits == 32:
            return g("Gelu", x, domain=ORT_DOMAIN)
        result = g("Gelu", self._on_grid(x, GELU_INPUT_STEP), domain=ORT_DOMAIN)
        return self._on_grid(result, GELU_OUTPUT_STEP)

    def _on_grid(self, x: str, step: float) -> str:
        """Round to a multiple of `step`, by adding and subtracting a large float32."""
        large = np.float32(1.5 * 2**23 * step)
        return self.graph("Sub", self.graph("Add", x, large), large)

    def split(self, x: str, count: int, axis: int = -1) -> list[str]:
        parts = [f"{x}_part_{number}" for number in range(count)]
        self.graph.add("Split", [x], parts, {"axis": axis, "num_outputs": count})
        return parts

    def attention(self, x: str, heads: Heads, bias: str, angles: np.ndarray | None = None) -> str:
        """Add multi-head attention to the graph. `x` has each token's query, key and value.

        `bias` is added to the scores, which are (windows, heads, queries, keys). `angles` are for
        rotary positions.
        """
        g = self.graph
        shape = g("Concat", heads.windows, [-1, 3, heads.num_heads, heads.width], axis=0)
        by_head = g("Transpose", g("Reshape", x, shape), perm=[2, 0, 3, 1, 4])
        parts = self.split(by_head, 3, axis=0)  # each (1, windows, heads, length, width)
        parts[0] = g("Mul", parts[0], np.float32(heads.width**-0.5))
        query, key, value = (g("Cast", part, to=DOUBLE) for part in parts)
        if angles is not None:
            query = self._rotated(query, angles)
            key = self._rotated(key, angles)
        scores = g("MatMul", query, g("Transpose", key, perm=[0, 1, 2, 4, 3]))
        mixed = g.to_float(g("MatMul", g("Softmax", g("Add", scores, bias)), value))
        by_token = g("Transpose", mixed, perm=[0, 1, 3, 2, 4])
        return g("Reshape", by_token, [-1, heads.num_heads * heads.width])

    def _rotated(self, x: str, angles: np.ndarray) -> str:
        """Apply rotary position embeddings. `angles` is (window length, head width / 2)."""
        g = self.graph
        tables = (np.tile(np.cos(angles), 2), np.hstack([-np.sin(angles), np.sin(angles)]))
        cosines, sines = (g("Slice", table, [0], g.axis_length(x, 3), [0]) for table in tables)
        swapped = g("Concat", *reversed(self.split(x, 2)), axis=-1)
        return g("Add", g("Mul", x, cosines), g("Mul", swapped, sines))

    def dense(self, x: str, *names: str, follows_gelu: bool = False) -> str:
        """Add the named dense layers, side by side, as one float or quantized product."""
        g = self.graph
        kernel, bias = map(np.concatenate, zip(*map(self._kernel_and_bias, names), strict=True))
        self.dense_inputs[names[0]] = x
        if self.weight_bits == 32:
            return g("Add", g("MatMul", x, kernel.T), bias)
        if follows_gelu:
            inputs = self._quantize_tokens(x, g("ReduceMax", x, [1], keepdims=0), GELU_ZERO)
            return g("Add", self._product(*inputs, kernel), bias)
        # A few channels can be tens of times as large as the rest, and would leave those a few
        # values each. So the kernel takes over part of their size.
        shrink = _shrinking_factors(self.samples[names[0]])
        if shrink.min() < 0.5:
            x = g("Mul", x, shrink)
            kernel = kernel / shrink
        inputs = self._quantize_tokens(x, g("ReduceMax", g("Abs", x), [1], keepdims=0), 128)
        return g("Add", self._product(*inputs, kernel), bias)

    def _kernel_and_bias(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        kernel = self.weights[f"{name}.weight"]  # (outputs, inputs)
        return kernel, self.weights.get(f"{name}.bias", np.zeros(len(kernel), np.float32))

    def _quantize_tokens(self, x: str, largest: str, zero: int) -> tuple[str, str, int]:
        """Quantize each token to uint8 with a scale of its own.

        One scale per batch, as in onnxruntime's dynamic quantization, would let a text's vectors
        depend on the texts beside it.
        """
        g = self.graph
        finest = -MIN_GELU / zero if zero == GELU_ZERO else 1e-12
        scales = g("Max", g("Div", largest, np.float32(255 - zero)), np.float32(finest))
        zeros = g("Expand", np.uint8(zero), g("Shape", scales))
        return g("QuantizeLinear", x, scales, zeros, axis=0), g("Unsqueeze", scales, [1]), zero

    def _product(self, x: str, scales: str, zero: int, kernel: np.ndarray) -> str:
        numbers, kernel_scales = quantize(kernel, self.weight_bits)
        inputs: list[Any] = [x, numbers.T, scales, kernel_scales[:, 0], np.uint8(zero)]
        return self.graph("MatMulIntegerToFloat", *inputs, domain=ORT_DOMAIN)


def _shrinking_factors(sample: np.ndarray) -> np.ndarray:
    """Return per-channel factors that shrink outlier channels before quantization, as (width,).

    They are powers of two, so the sample's last bits, which differ between CPUs, hardly ever change
    them.
    """
    sizes = np.abs(sample).max(axis=0) + 1e-9
    excess = np.maximum(sizes / np.median(sizes), 1)
    return (2 ** -np.floor(0.5 * np.log2(excess) + 0.5)).astype(np.float32)
