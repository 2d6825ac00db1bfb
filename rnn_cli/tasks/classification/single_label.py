"""Each text has exactly one class."""

from collections.abc import Sequence

import numpy as np

from rnn_cli.config.model_spec import HeadSpec
from rnn_cli.tasks.capabilities import ConfidenceOutcomes
from rnn_cli.tasks.classification.base import Classification
from rnn_cli.tasks.scores import sigmoid


class MultiClass(Classification):
    name = "multi-class"

    @property
    def head(self) -> HeadSpec:
        return HeadSpec(len(self.names), "softmax", "CategoricalCrossentropy")

    def target_steps(self, steps_in_an_epoch: int) -> int:
        return min(400 + 8 * len(self.names), 2_000)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        odds = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def explained_score(self, logits: np.ndarray, label: str) -> np.ndarray:
        """Return the label's log-odds, which unlike a probability do not saturate."""
        column = self.names.index(label)
        return logits[:, column] - np.logaddexp.reduce(np.delete(logits, column, axis=1), axis=1)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None]

    def as_distributions(self, values: np.ndarray) -> np.ndarray:
        return values

    def calibration_outcomes(
        self, y_true: np.ndarray, probabilities: np.ndarray, y_pred: np.ndarray
    ) -> ConfidenceOutcomes:
        return ConfidenceOutcomes(probabilities[y_pred], y_true[y_pred])

    def decision_probability(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.max(axis=1)

    def uncertainty(self, probabilities: np.ndarray) -> np.ndarray:
        second, first = np.sort(probabilities, axis=1)[:, -2:].T
        return 1 - (first - second)

    def confusion_matrix(self, y_true: np.ndarray, decided: np.ndarray) -> list[list[int]]:
        """Return counts with a row for each true class and a column for each predicted one."""
        matrix = np.zeros((len(self.names),) * 2, int)
        np.add.at(matrix, (y_true.argmax(axis=1), decided.argmax(axis=1)), 1)
        return matrix.tolist()


class Binary(MultiClass):
    """Two classes need one output: the logit of the second, against 0 for the first."""

    name = "binary"

    @property
    def outputs(self) -> int:
        return 1

    @property
    def head(self) -> HeadSpec:
        return HeadSpec(1, "sigmoid", "BinaryCrossentropy")

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return sigmoid(np.concatenate([-logits, logits], axis=1))

    def explained_score(self, logits: np.ndarray, label: str) -> np.ndarray:
        return logits[:, 0] if label == self.names[1] else -logits[:, 0]


def single_label_type(names: Sequence[str]) -> type[MultiClass]:
    return Binary if len(names) == 2 else MultiClass
