"""A text has any number of labels, each decided alone."""

from dataclasses import replace
from typing import Self

import numpy as np

from rnn_cli.config.plan import Head
from rnn_cli.data.examples import Examples
from rnn_cli.tasks import scores
from rnn_cli.tasks.base import Claims
from rnn_cli.tasks.classification.base import Classification, sigmoid

THRESHOLDS = np.linspace(0.1, 0.9, 33)


class MultiLabel(Classification):
    name = "multi-label"
    multi_label = True

    @classmethod
    def suits(cls, rows: Examples) -> bool:
        return rows.multi_label

    @property
    def head(self) -> Head:
        return Head(len(self.names), "sigmoid", "BinaryCrossentropy")

    @property
    def steps_to_learn(self) -> int:
        return 1_200

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return sigmoid(logits)

    def explained_score(self, logits: np.ndarray, label: str) -> np.ndarray:
        return logits[:, self.names.index(label)]

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities >= self.threshold

    def outcomes(self, values: np.ndarray) -> np.ndarray:
        return np.column_stack([1 - values.ravel(), values.ravel()])

    def stated(self, truth: np.ndarray, probabilities: np.ndarray) -> Claims:
        return Claims(probabilities.ravel(), truth.ravel())

    def decision_probability(self, probabilities: np.ndarray) -> np.ndarray:
        return np.where(self.decide(probabilities), probabilities, 1 - probabilities).prod(axis=1)

    def closeness(self, probabilities: np.ndarray) -> np.ndarray:
        reach = max(self.threshold, 1 - self.threshold)
        return 1 - np.abs(probabilities - self.threshold).min(axis=1) / reach

    def with_threshold(self, probabilities: np.ndarray, truth: np.ndarray) -> Self:
        f1 = [scores.of_decisions(truth, probabilities >= at)["micro_f1"] for at in THRESHOLDS]
        # A broad peak is trusted over a spike, and of equal thresholds the one nearest a half.
        smooth = np.convolve(np.pad(f1, 3, mode="edge"), np.ones(7) / 7, mode="valid")
        best = np.argmax(smooth - 1e-6 * np.abs(THRESHOLDS - 0.5))
        return replace(self, threshold=round(float(THRESHOLDS[best]), 3))
