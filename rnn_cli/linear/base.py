"""What a linear path must do. It reads what the network is given, and no more."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from rnn_cli.config.plan import InputSizes
from rnn_cli.data.examples import Examples
from rnn_cli.features.model_inputs import ModelInputs

if TYPE_CHECKING:
    from rnn_cli.system.onnx_builder import Graph


TREES = "trees"  # the name of their path


class Blend(NamedTuple):
    """A model's logits are those of its paths, each times its share, plus the bias."""

    shares: list[float]  # the network's first
    bias: np.ndarray | float = 0.0


@dataclass(frozen=True)
class LinearData:
    task: Any  # one that `HasLinearPaths`
    sizes: InputSizes
    inputs: ModelInputs
    rows: Examples
    row_weights: np.ndarray
    folds: np.ndarray | None = None  # (rows,), if trees will go on from the paths

    def out_of_fold(self, features: Any, solver: Callable[..., np.ndarray]) -> np.ndarray | None:
        """Each row's logits from a model of the other folds."""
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
    """A layer of `model/linear_layers.py`. Those need TensorFlow, and fitting a path does not."""

    kind: str
    options: dict[str, Any]
    weights: list[np.ndarray]
    inner: Sequence["LayerRecipe"] = ()


class LinearPath(ABC):
    """It is saved as part of model.onnx and model.keras, so it has no files of its own."""

    name: ClassVar[str]
    bias: np.ndarray  # (outputs,), which the model adds to its head's
    out_of_fold: np.ndarray | None  # as `LinearData` gives it

    @classmethod
    @abstractmethod
    def fit(cls, data: LinearData) -> Self | None:
        """None if the inputs lack what it reads."""

    @property
    def title(self) -> str:
        return f"+ Linear({self.name})"

    @property
    @abstractmethod
    def parameters(self) -> int: ...

    @abstractmethod
    def logits(self, inputs: ModelInputs) -> np.ndarray: ...

    @abstractmethod
    def layers(self, share: float) -> list[LayerRecipe]:
        """Their outputs add up to `share` times the logits, without the bias."""

    @abstractmethod
    def add_to_graph(self, graph: "Graph", batch: str, share: float) -> list[str]:
        """The same, as nodes on the network's input."""
