"""BERT's weights as an ONNX graph from piece ids to their vectors in context.

`ids` is int64 (batch, time), padded on the right with -1, and `vectors` is (batch, time, width).
The graph cuts a long text into windows, and puts the model's start and end marks around each.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rnn_cli.encoders.hub import ModelFiles
from rnn_cli.errors import RnnError
from rnn_cli.system.onnx_builder import FLOAT, INT64, Graph, declare, in_8_bits

LONGEST_WINDOW = 256  # attention costs the square of it, and sentence encoders learn on less


def bert_graph(files: ModelFiles, marks: tuple[int, int], weight_bits: int) -> bytes:
    """`marks` are the ids that open and close a text."""
    tensors = files.tensors(lambda name: "embeddings." in name or "encoder.layer." in name)
    weights = {_modern(name): tensor for name, tensor in tensors.items()}
    try:
        bert = _Bert(Graph(), files.json("config.json"), weights, weight_bits)
        bert.read_in_windows(marks)
    except (KeyError, ValueError, TypeError) as error:
        raise RnnError(f"{files.name} is not a whole BERT model: it lacks {error}.") from error
    vectors = declare("vectors", "batch", "time", bert.config["hidden_size"])
    return bert.graph.serialised([declare("ids", "batch", "time", kind=INT64)], [vectors])


def _modern(name: str) -> str:
    return name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")


@dataclass
class _Bert:
    graph: Graph
    config: dict[str, Any]
    weights: dict[str, np.ndarray]
    weight_bits: int

    def read_in_windows(self, marks: tuple[int, int]) -> None:
        g = self.graph
        room = min(self.config["max_position_embeddings"], LONGEST_WINDOW) - 2
        time = g.size("ids", 1)
        window = g("Min", time, [room])
        filling = g("Concat", [0, 0, 0], g("Mod", g("Neg", time), window), axis=0)
        ids = g("Reshape", g("Pad", "ids", filling, -1), g("Concat", [-1], window, axis=0))
        lengths = g("ReduceSum", g("Cast", g("GreaterOrEqual", ids, 0), to=INT64), [1])

        ids = g("Pad", g("Max", ids, 0), [0, 1, 0, 1], marks[0])  # (windows, window + 2)
        places = g.count_to(g.size(ids, 1))
        last = g("Add", lengths, 1)
        ids = g("Where", g("Equal", places, last), marks[1], ids)
        hidden = g("Mul", g("Cast", g("Greater", places, last), to=FLOAT), np.float32(-1e9))
        hidden = g("Unsqueeze", hidden, [1, 2])  # added to the attention scores
        x = self._embed(ids, places)
        for number in range(self.config["num_hidden_layers"]):
            x = self._layer(x, hidden, f"encoder.layer.{number}")

        shape = g("Concat", g.size("ids", 0), [-1, self.config["hidden_size"]], axis=0)
        joined = g("Reshape", g("Slice", x, [1], [-1], [1]), shape)
        g("Slice", joined, [0], time, [1], name="vectors")

    def _embed(self, ids: str, places: str) -> str:
        g = self.graph
        words, positions, kinds = (
            self.weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        x = g.rows_in_8_bits(words, ids) if self.weight_bits < 32 else g("Gather", words, ids)
        x = g("Add", x, g("Gather", positions[:LONGEST_WINDOW] + kinds[0], places))
        return self._normalise(x, "embeddings.LayerNorm")

    def _layer(self, x: str, hidden: str, name: str) -> str:
        g = self.graph
        heads = self.config["num_attention_heads"]
        parts = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        projected = g("Reshape", self._dense(x, *parts), [0, 0, 3, heads, -1])
        projected = g("Transpose", projected, perm=[2, 0, 3, 1, 4])
        query, key, value = (g("Gather", projected, part) for part in range(3))
        scores = g("MatMul", query, g("Transpose", key, perm=[0, 1, 3, 2]))
        scale = np.float32((self.config["hidden_size"] / heads) ** -0.5)
        attention = g("Softmax", g("Add", g("Mul", scores, scale), hidden))
        mixed = g("Transpose", g("MatMul", attention, value), perm=[0, 2, 1, 3])
        x = self._add_and_normalise(x, g("Reshape", mixed, [0, 0, -1]), f"{name}.attention.output")
        wide = g("Gelu", self._dense(x, f"{name}.intermediate.dense"), domain="com.microsoft")
        return self._add_and_normalise(x, wide, f"{name}.output")

    def _add_and_normalise(self, x: str, update: str, name: str) -> str:
        total = self.graph("Add", x, self._dense(update, f"{name}.dense"))
        return self._normalise(total, f"{name}.LayerNorm")

    def _normalise(self, x: str, name: str) -> str:
        scale = self.weights[f"{name}.weight"]
        bias = self.weights[f"{name}.bias"]
        epsilon = float(self.config.get("layer_norm_eps", 1e-12))
        return self.graph("LayerNormalization", x, scale, bias, epsilon=epsilon)

    def _dense(self, x: str, *names: str) -> str:
        """Several layers side by side are one product."""
        g = self.graph
        weight, bias = (
            np.concatenate([self.weights[f"{name}.{part}"] for name in names])
            for part in ("weight", "bias")
        )
        if self.weight_bits == 32:
            return g("Add", g("MatMul", x, weight.T), bias)
        # Each token has a scale of its own. One for the whole batch, as onnxruntime's dynamic
        # quantisation takes, would let a text's vectors depend on the texts beside it.
        scale = g("Max", g("ReduceMax", g("Abs", x), [-1]), np.float32(1e-12))
        scale = g("Div", scale, np.float32(127))
        zero = np.uint8(128)
        one = np.float32(1)
        inputs = g("QuantizeLinear", g("Div", x, scale), one, zero)
        numbers, scales = in_8_bits(weight, self.weight_bits)
        product = g(
            "MatMulIntegerToFloat",
            inputs,
            numbers.T,
            one,
            scales[:, 0],
            zero,
            domain="com.microsoft",
        )
        return g("Add", g("Mul", product, scale), bias)
