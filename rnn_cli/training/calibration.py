"""Makes probabilities mean what they say, from the validation rows."""

from dataclasses import replace

import numpy as np

from rnn_cli.data.labels import Labels
from rnn_cli.inference.metrics import SMALLEST_PROBABILITY, decision_scores

TEMPERATURES = (0.2, 5.0)
THRESHOLDS = np.linspace(0.1, 0.9, 33)


def fit_temperature(labels: Labels, logits: np.ndarray, truth: np.ndarray) -> float:
    """The divisor of the logits that gives the lowest loss."""
    from scipy.optimize import minimize_scalar

    # Platt's soft targets: a few rows that are all right do not prove that the model is certain.
    trials, outcomes = (truth.size, 2) if labels.multi_label else truth.shape
    targets = (truth * trials + 2 / outcomes) / (trials + 2)

    def loss(temperature: float) -> float:
        probabilities = labels.probabilities(logits / temperature)
        total = targets * np.log(probabilities + SMALLEST_PROBABILITY)
        if labels.multi_label:
            total += (1 - targets) * np.log(1 - probabilities + SMALLEST_PROBABILITY)
        return -total.mean()

    return float(minimize_scalar(loss, bounds=TEMPERATURES, method="bounded").x)


def fit_threshold(labels: Labels, logits: np.ndarray, truth: np.ndarray) -> Labels:
    """The labels with the threshold of the best micro-F1."""
    if not labels.multi_label:
        return labels
    probabilities = labels.probabilities(logits)
    scores = [decision_scores(truth, probabilities >= at)["micro_f1"] for at in THRESHOLDS]
    # A broad peak is trusted over a spike, and of equal thresholds the one nearest a half.
    smooth = np.convolve(np.pad(scores, 3, mode="edge"), np.ones(7) / 7, mode="valid")
    best = np.argmax(smooth - 1e-6 * np.abs(THRESHOLDS - 0.5))
    return replace(labels, threshold=round(float(THRESHOLDS[best]), 3))
