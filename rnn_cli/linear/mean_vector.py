"""A linear model of the pretrained encoder's mean vector."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from rnn_cli.encoders.reading import TokenVectors
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.linear.base import EnsembleMember, LayerRecipe, MemberData

if TYPE_CHECKING:
    from rnn_cli.system.onnx_builder import Graph


@dataclass(frozen=True)
class MeanVectorMember(EnsembleMember):
    weights: np.ndarray  # (the encoder's width, outputs)
    bias: np.ndarray
    out_of_fold: np.ndarray | None = None
    name = "mean vector"

    @classmethod
    def fit(cls, data: MemberData) -> Self | None:
        """Fit a linear model on the encoder's centred mean vectors, if there is an encoder."""
        if EncoderVectors.key not in data.inputs.channels:
            return None
        means = _means(data.inputs)
        centre = means.mean(axis=0)
        features = np.column_stack([means - centre, np.ones(len(means), np.float32)])
        weights = data.task.fit_dense(features, data.rows, data.row_weights)
        out_of_fold = data.out_of_fold(features, data.task.fit_dense)
        return cls(weights[:-1], weights[-1] - centre @ weights[:-1], out_of_fold)

    @property
    def parameters(self) -> int:
        return self.weights.size

    def logits(self, inputs: ModelInputs) -> np.ndarray:
        return self.bias + _means(inputs) @ self.weights

    def layers(self, weight: float) -> list[LayerRecipe]:
        width, outputs = self.weights.shape
        options: dict[str, Any] = {"width": width, "units": outputs, "use_bias": False}
        options["kernel_initializer"] = "zeros"
        return [LayerRecipe("MeanVector", options, [weight * self.weights])]

    def add_to_graph(self, graph: "Graph", batch: str, weight: float) -> list[str]:
        from rnn_cli.system.onnx_builder import END

        vectors = graph("Slice", batch, [-len(self.weights)], [END], [2])  # the last channels
        return [graph("MatMul", graph.unit_mean(vectors), np.float32(weight * self.weights))]


def _means(inputs: ModelInputs) -> np.ndarray:
    return cast(TokenVectors, inputs.channels[EncoderVectors.key]).means
