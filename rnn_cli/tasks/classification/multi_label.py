"""A text has any number of labels, each decided alone."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from rnn_cli.config.model_spec import HeadSpec
from rnn_cli.errors import RnnError
from rnn_cli.tasks.capabilities import ConfidenceOutcomes
from rnn_cli.tasks.classification.base import Classification
from rnn_cli.tasks.scores import sigmoid

THRESHOLDS = np.linspace(0.1, 0.9, 33)
ROWS_PER_THRESHOLD = 10  # held-out rows with a label, for it to get one of its own
LOWEST_THRESHOLD = 0.05
MIN_CALIBRATED_PROBABILITY = (
    0.1  # a probability. The countless lower ones would hide any error in the rest
)


class MultiLabel(Classification):
    name = "multi-label"
    multi_label = True
    options = ("explain", "threshold")

    @property
    def head(self) -> HeadSpec:
        return HeadSpec(len(self.names), "sigmoid", "BinaryCrossentropy")

    def target_steps(self, steps_in_an_epoch: int) -> int:
        return 1_200

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return sigmoid(logits)

    def explained_score(self, logits: np.ndarray, label: str) -> np.ndarray:
        return logits[:, self.names.index(label)]

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities >= self.thresholds

    def as_distributions(self, values: np.ndarray) -> np.ndarray:
        return np.column_stack([1 - values.ravel(), values.ravel()])

    def calibration_outcomes(
        self, y_true: np.ndarray, probabilities: np.ndarray, y_pred: np.ndarray
    ) -> ConfidenceOutcomes:
        matters = probabilities >= MIN_CALIBRATED_PROBABILITY
        return ConfidenceOutcomes(probabilities[matters], y_true[matters])

    def decision_probability(self, probabilities: np.ndarray) -> np.ndarray:
        return np.where(self.decide(probabilities), probabilities, 1 - probabilities).prod(axis=1)

    def uncertainty(self, probabilities: np.ndarray) -> np.ndarray:
        reach = np.maximum(self.thresholds, 1 - self.thresholds)
        return 1 - (np.abs(probabilities - self.thresholds) / reach).min(axis=1)

    def with_option(self, name: str, value: Any) -> Self:
        if not 0 < value <= 1:
            raise RnnError(f"The threshold is {value}; expected a probability such as 0.3.")
        return replace(self, threshold=value, own_thresholds={})

    def with_thresholds(self, probabilities: np.ndarray, y_true: np.ndarray) -> Self:
        """Fit one threshold for the best micro-F1, and a lower one for each label that needs it."""
        # Each is (thresholds, labels).
        hits = np.array(
            [(y_true & (probabilities >= threshold)).sum(axis=0) for threshold in THRESHOLDS]
        )
        predicted = np.array([(probabilities >= threshold).sum(axis=0) for threshold in THRESHOLDS])
        support = y_true.sum(axis=0)
        f1 = 2 * hits.sum(axis=1) / np.maximum(predicted.sum(axis=1) + support.sum(), 1)
        # A broad peak is trusted over a spike, and of equal thresholds the one nearest a half.
        smooth = np.convolve(np.pad(f1, 3, mode="edge"), np.ones(7) / 7, mode="valid")
        common = round(float(THRESHOLDS[np.argmax(smooth - 1e-6 * np.abs(THRESHOLDS - 0.5))]), 3)

        # For true probabilities, the threshold of the best F1 is half of that F1 (Lipton et al.
        # 2014). That is far steadier than the place of the peak itself.
        best_f1 = (2 * hits / np.maximum(predicted + support, 1)).max(axis=0)
        lowered = np.maximum(common * best_f1 / max(f1.max(), 1e-9), LOWEST_THRESHOLD)
        has_threshold = (support >= ROWS_PER_THRESHOLD) & (lowered < common - 0.05)
        per_label = {
            self.names[n]: round(float(lowered[n]), 2) for n in np.flatnonzero(has_threshold)
        }
        return replace(self, threshold=common, own_thresholds=per_label)
