"""The interface of an ensemble member. It reads what the network is given, and no more."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from rnn_cli.config.model_spec import InputSizes
from rnn_cli.data.examples import Examples
from rnn_cli.features.model_inputs import ModelInputs

if TYPE_CHECKING:
    from rnn_cli.system.onnx_builder import Graph


TREES = "trees"  # the name of their path


class EnsembleWeights(NamedTuple):
    """The ensemble's logits are those of its members, each times its weight, plus the bias."""

    weights: list[float]  # the network's first
    bias: np.ndarray | float = 0.0


@dataclass(frozen=True)
class MemberData:
    task: Any  # one that `HasLinearMembers`
    sizes: InputSizes
    inputs: ModelInputs
    rows: Examples
    row_weights: np.ndarray
    folds: np.ndarray | None = None  # (rows,), if trees will be boosted from these models

    def out_of_fold(self, features: Any, solver: Callable[..., np.ndarray]) -> np.ndarray | None:
        """Return each row's logits from a model fitted on the other folds."""
        if self.folds is None:
            return None
        logits = np.zeros((len(self.rows), self.task.outputs), np.float32)
        for fold in np.unique(self.folds):
            others = self.folds != fold
            if others.any():
                weights = solver(
                    features[others], self.rows.where(others), self.row_weights[others]
                )
                logits[~others] = features[~others] @ weights
        return logits


class LayerRecipe(NamedTuple):
    """Describes a layer of `model/linear_layers.py`, so that fitting needs no TensorFlow."""

    kind: str
    options: dict[str, Any]
    weights: list[np.ndarray]
    inner: Sequence["LayerRecipe"] = ()


class EnsembleMember(ABC):
    """A model beside the network. It is saved inside model.onnx and model.keras."""

    name: ClassVar[str]
    bias: np.ndarray  # (outputs,), which the model adds to its head's
    out_of_fold: np.ndarray | None  # as `MemberData` gives it

    @classmethod
    @abstractmethod
    def fit(cls, data: MemberData) -> Self | None:
        """Fit the model, or return None if the inputs lack what it reads."""

    @property
    def title(self) -> str:
        return f"+ Linear({self.name})"

    @property
    @abstractmethod
    def parameters(self) -> int: ...

    @abstractmethod
    def logits(self, inputs: ModelInputs) -> np.ndarray: ...

    @abstractmethod
    def layers(self, weight: float) -> list[LayerRecipe]:
        """Describe Keras layers whose outputs sum to `weight` times the logits, bias aside."""

    @abstractmethod
    def add_to_graph(self, graph: "Graph", batch: str, weight: float) -> list[str]:
        """Add ONNX nodes whose outputs sum to `weight` times the logits, bias aside."""
