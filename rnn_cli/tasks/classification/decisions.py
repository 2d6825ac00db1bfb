"""Turns a classifier's logits into probabilities and labels.

Logits and targets are (rows, outputs). Probabilities, `y_true` and decisions are (rows, classes).
`probabilities` and `decide` are also traced into an export's graph.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from rnn_cli.tasks import scores
from rnn_cli.tasks.capabilities import ConfidenceOutcomes


class DecodedClasses(NamedTuple):
    probabilities: np.ndarray  # (texts, classes)
    confidence: np.ndarray  # (texts,)
    reason: np.ndarray  # (texts,): the place among `REASONS` of what lowers it most


@dataclass(frozen=True)
class Decisions(ABC):
    names: tuple[str, ...] = ()
    threshold: float = 0.5  # from which a label is given, where each is decided alone
    own_thresholds: Mapping[str, float] = field(default_factory=dict)  # of labels that have one

    multi_label: ClassVar[bool] = False

    @property
    def outputs(self) -> int:
        return len(self.names)

    @abstractmethod
    def probabilities(self, logits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def decide(self, probabilities: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def as_distributions(self, values: np.ndarray) -> np.ndarray:
        """Reshape probabilities or labels to (independent distributions, outcomes)."""

    @abstractmethod
    def calibration_outcomes(
        self, y_true: np.ndarray, probabilities: np.ndarray, y_pred: np.ndarray
    ) -> ConfidenceOutcomes:
        """Return the probabilities that calibration is judged by, and whether each came true."""

    @abstractmethod
    def decision_probability(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the probability that each row's whole decision is right."""

    @abstractmethod
    def uncertainty(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each row's uncertainty, from 0 for a clear decision to 1 for a toss-up."""

    def y_pred(self, decoded: DecodedClasses) -> np.ndarray:
        """Return the predicted labels, as (rows, classes)."""
        return self.decide(decoded.probabilities)

    def confusion_matrix(self, y_true: np.ndarray, decided: np.ndarray) -> list[list[int]] | None:
        return None

    def with_thresholds(self, probabilities: np.ndarray, y_true: np.ndarray) -> Self:
        """Return the task with the thresholds that are best on these rows."""
        return self

    @property
    def thresholds(self) -> np.ndarray:
        """The decision threshold of each class."""
        return np.array([self.own_thresholds.get(name, self.threshold) for name in self.names])

    def multi_hot(self, labels: Sequence[tuple[str, ...]]) -> np.ndarray:
        column = {name: index for index, name in enumerate(self.names)}
        matrix = np.zeros((len(labels), len(self.names)), bool)
        for row, names in enumerate(labels):
            for name in names:
                matrix[row, column[name]] = True
        return matrix

    def to_output_columns(self, by_class: np.ndarray) -> np.ndarray:
        """Keep the columns that the head has. A binary head has none for the first class."""
        return by_class[:, -self.outputs :].astype(np.float32)

    def selected_names(self, decided: Any) -> list[str]:
        """Return the class names that one boolean row selects."""
        return list(compress(self.names, decided))

    def log_loss(self, y_true: np.ndarray, probabilities: np.ndarray) -> float:
        return scores.cross_entropy(
            self.as_distributions(y_true), self.as_distributions(probabilities)
        )
