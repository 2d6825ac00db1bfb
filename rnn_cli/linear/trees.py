"""For pairs and columns: boosted trees go on from the linear paths, and stand in for them.

They read what is the same all along a row, and the linear paths' own answer. That gives what a
linear model lacks, such as a price that matters in one district only.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.linear.base import TREES, LayerRecipe, LinearData, LinearPath
from rnn_cli.linear.boosting import Forest, boost, linear_start

if TYPE_CHECKING:
    from rnn_cli.system.onnx_builder import Graph


@dataclass(frozen=True)
class TreesPath(LinearPath):
    linear: list[tuple[LinearPath, float]]  # each with its share of the start
    start_bias: np.ndarray
    channels: tuple[int, ...]  # of the network's input
    forest: Forest  # of [those channels, the start]

    name = TREES
    out_of_fold = None

    @classmethod
    def fit(cls, data: LinearData, linear: Sequence[LinearPath] = ()) -> Self:
        paths = [path.out_of_fold for path in linear if path.out_of_fold is not None]
        shares, bias, start = linear_start(data, paths)
        forest = boost(data, np.hstack([data.inputs.row_values, start]), start)
        bias = bias + sum(share * path.bias for path, share in zip(linear, shares, strict=True))
        with_shares = list(zip(linear, shares, strict=True))
        return cls(with_shares, bias.astype(np.float32), data.sizes.row_channels, forest)

    @property
    def bias(self) -> np.ndarray:  # type: ignore[override]
        return np.zeros_like(self.start_bias)

    @property
    def title(self) -> str:
        return f"+ Trees({', '.join([*(path.name for path, _ in self.linear), 'row'])})"

    @property
    def parameters(self) -> int:
        return self.forest.leaves.size + sum(path.parameters for path, _ in self.linear)

    def logits(self, inputs: ModelInputs) -> np.ndarray:
        start = np.tile(self.start_bias, (len(inputs), 1))
        for path, share in self.linear:
            start += share * (path.logits(inputs) - path.bias)
        return start + self.forest.logits(np.hstack([inputs.row_values, start]))

    def layers(self, share: float) -> list[LayerRecipe]:
        features, thresholds, leaves = self.forest
        options = {"channels": list(self.channels), "shape": list(leaves.shape), "share": share}
        inner = [recipe for path, own in self.linear for recipe in path.layers(own)]
        return [
            LayerRecipe("Trees", options, [self.start_bias, features, thresholds, leaves], inner)
        ]

    def add_to_graph(self, graph: "Graph", batch: str, share: float) -> list[str]:
        from rnn_cli.system.onnx_builder import INT64

        features, thresholds, leaves = self.forest
        trees, leaf_count, outputs = leaves.shape
        row_values = graph("Gather", graph("Gather", batch, 0, axis=1), list(self.channels), axis=1)
        shape = graph("Concat", graph.size(batch, 0), [outputs], axis=0)
        parts = [part for path, own in self.linear for part in path.add_to_graph(graph, batch, own)]
        start = graph("Sum", graph("Expand", self.start_bias, shape), *parts)
        # (batch, levels, trees), since onnxruntime is slow on a last axis as short as the levels.
        asked = graph("Gather", graph("Concat", row_values, start, axis=1), features.T, axis=1)
        answers = graph.to_float(graph("Greater", asked, thresholds.T))
        digits = graph("Mul", answers, self.forest.place_values[:, None])
        places = graph("Cast", graph("ReduceSum", digits, [1], keepdims=0), to=INT64)
        places = graph("Add", places, np.arange(trees) * leaf_count)
        found = graph("Gather", leaves.reshape(-1, outputs), places)
        logits = graph("Add", start, graph("ReduceSum", found, [1], keepdims=0))
        return [graph("Mul", logits, np.float32(share))]
