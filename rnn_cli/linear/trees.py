"""For pairs and columns: boosted trees that start from the linear models, and replace them.

They read the channels that are constant along a row, and the linear models' logits. That gives what
a linear model lacks, such as a price that matters in one district only.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.linear.base import TREES, EnsembleMember, LayerRecipe, MemberData
from rnn_cli.linear.boosting import Forest, boost, fit_base_margin

if TYPE_CHECKING:
    from rnn_cli.system.onnx_builder import Graph


@dataclass(frozen=True)
class TreesMember(EnsembleMember):
    linear: list[tuple[EnsembleMember, float]]  # each with its weight in the trees' initial logits
    start_bias: np.ndarray
    channels: tuple[int, ...]  # of the network's input
    forest: Forest  # of [those channels, the start]

    name = TREES
    out_of_fold = None

    @classmethod
    def fit(cls, data: MemberData, linear: Sequence[EnsembleMember] = ()) -> Self:
        """Fit boosted trees on the row features, from the linear members' out-of-fold logits."""
        member_logits = [member.out_of_fold for member in linear if member.out_of_fold is not None]
        coefficients, bias, start = fit_base_margin(data, member_logits)
        forest = boost(data, np.hstack([data.inputs.row_values, start]), start)
        bias = bias + sum(
            weight * member.bias for member, weight in zip(linear, coefficients, strict=True)
        )
        weighted_members = list(zip(linear, coefficients, strict=True))
        return cls(weighted_members, bias.astype(np.float32), data.sizes.row_channels, forest)

    @property
    def bias(self) -> np.ndarray:  # type: ignore[override]
        return np.zeros_like(self.start_bias)

    @property
    def title(self) -> str:
        return f"+ Trees({', '.join([*(member.name for member, _ in self.linear), 'row'])})"

    @property
    def parameters(self) -> int:
        return self.forest.leaves.size + sum(member.parameters for member, _ in self.linear)

    def logits(self, inputs: ModelInputs) -> np.ndarray:
        start = np.tile(self.start_bias, (len(inputs), 1))
        for member, weight in self.linear:
            start += weight * (member.logits(inputs) - member.bias)
        return start + self.forest.logits(np.hstack([inputs.row_values, start]))

    def layers(self, weight: float) -> list[LayerRecipe]:
        features, thresholds, leaves = self.forest
        options = {"channels": list(self.channels), "shape": list(leaves.shape), "share": weight}
        inner = [
            recipe for member, coefficient in self.linear for recipe in member.layers(coefficient)
        ]
        return [
            LayerRecipe("Trees", options, [self.start_bias, features, thresholds, leaves], inner)
        ]

    def add_to_graph(self, graph: "Graph", batch: str, weight: float) -> list[str]:
        """Add ONNX nodes for the linear members and for the trees that correct them."""
        from rnn_cli.system.onnx_builder import INT64

        features, thresholds, leaves = self.forest
        trees, leaf_count, outputs = leaves.shape
        row_values = graph("Gather", graph("Gather", batch, 0, axis=1), list(self.channels), axis=1)
        shape = graph("Concat", graph.axis_length(batch, 0), [outputs], axis=0)
        parts = [
            part
            for member, coefficient in self.linear
            for part in member.add_to_graph(graph, batch, coefficient)
        ]
        start = graph("Sum", graph("Expand", self.start_bias, shape), *parts)
        # (batch, levels, trees), since onnxruntime is slow on a last axis as short as the levels.
        options = graph("Gather", graph("Concat", row_values, start, axis=1), features.T, axis=1)
        decoded = graph.to_float(graph("Greater", options, thresholds.T))
        digits = graph("Mul", decoded, self.forest.place_values[:, None])
        indices = graph("Cast", graph("ReduceSum", digits, [1], keepdims=0), to=INT64)
        indices = graph("Add", indices, np.arange(trees) * leaf_count)
        leaf_values = graph("Gather", leaves.reshape(-1, outputs), indices)
        logits = graph("Add", start, graph("ReduceSum", leaf_values, [1], keepdims=0))
        return [graph("Mul", logits, np.float32(weight))]
