"""Scores of predicted probabilities against the true labels.

Written on NumPy, because importing scikit-learn takes longer than scoring 25,000 reviews. The
tests hold every figure to scikit-learn's.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.labels import Labels

Metrics = dict[str, Any]
CALIBRATION_BINS = 15
SMALLEST_PROBABILITY = 1e-7


def score(labels: Labels, examples: Examples, probabilities: np.ndarray) -> Metrics:
    """For multi-label data, `accuracy` is the share of rows with exactly the right labels."""
    labels, truth, probabilities = with_unseen_labels(labels, examples, probabilities)
    decided = labels.decide(probabilities)
    metrics: Metrics = {"examples": len(truth), **decision_scores(truth, decided)}
    metrics["accuracy_interval"] = _wilson_interval(metrics["accuracy"], len(truth))
    metrics["loss"] = log_loss(labels, truth, probabilities)
    bins = _calibration_bins(labels, truth, probabilities)
    gaps = [row["count"] * abs(row["confidence"] - row["accuracy"]) for row in bins]
    metrics["calibration_error"] = sum(gaps) / sum(row["count"] for row in bins)
    metrics["calibration"] = bins

    hits, support = (truth & decided).sum(axis=0), truth.sum(axis=0)
    per_class = {
        "precision": _ratio(hits, decided.sum(axis=0)),
        "recall": _ratio(hits, support),
        "f1": _ratio(2 * hits, support + decided.sum(axis=0)),
        "support": support,
    }
    metrics["per_class"] = {
        name: {key: values[index].item() for key, values in per_class.items()}
        for index, name in enumerate(labels.names)
    }
    metrics["confusion_matrix"] = None
    if not labels.multi_label:  # a row for each true class, a column for each predicted one
        matrix = np.zeros((len(labels.names),) * 2, int)
        np.add.at(matrix, (truth.argmax(axis=1), decided.argmax(axis=1)), 1)
        metrics["confusion_matrix"] = matrix.tolist()
    return metrics


def with_unseen_labels(
    labels: Labels, examples: Examples, probabilities: np.ndarray
) -> tuple[Labels, np.ndarray, np.ndarray]:
    """The labels, truth and probabilities, with a class of probability 0 for each new label."""
    unseen = [name for name in Labels.of(examples).names if name not in labels.names]
    labels = replace(labels, names=(*labels.names, *unseen))
    return labels, labels.indicators(examples), np.pad(probabilities, [(0, 0), (0, len(unseen))])


def decision_scores(truth: np.ndarray, decided: np.ndarray) -> dict[str, float]:
    hits, either = (truth & decided).sum(axis=0), truth.sum(axis=0) + decided.sum(axis=0)
    return {
        "accuracy": float((truth == decided).all(axis=1).mean()),
        "macro_f1": float(_ratio(_ratio(2 * hits, either).sum(), np.count_nonzero(either))),
        "micro_f1": float(_ratio(2 * hits.sum(), either.sum())),
    }


def log_loss(labels: Labels, truth: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean over rows; for multi-label data, over rows and labels."""
    if labels.multi_label:
        likelihoods = np.where(truth, probabilities, 1 - probabilities)
    else:
        likelihoods = probabilities[truth]
    return float(-np.log(np.maximum(likelihoods, SMALLEST_PROBABILITY)).mean())


def confusions(metrics: Metrics) -> list[tuple[str, str, int]]:
    """The true class, the predicted one and how often, for each mistake; the commonest first."""
    names, matrix = list(metrics["per_class"]), metrics["confusion_matrix"] or []
    pairs = [
        (names[true], names[predicted], count)
        for true, row in enumerate(matrix)
        for predicted, count in enumerate(row)
        if count and true != predicted
    ]
    return sorted(pairs, key=lambda pair: -pair[2])


def headline(metrics: Metrics) -> tuple[str, float]:
    """The score to lead with: exact matches say little of a multi-label model."""
    if metrics["confusion_matrix"] is None:
        return "micro-F1", metrics["micro_f1"]
    return "accuracy", metrics["accuracy"]


def _ratio(part: Any, whole: Any) -> Any:
    return part / np.maximum(whole, 1)


def _wilson_interval(share: float, count: int, z: float = 1.959964) -> list[float]:
    """95%, and sound near 0 and 1 and for small counts."""
    centre = share + z**2 / (2 * count)
    reach = z * (share * (1 - share) / count + z**2 / (4 * count**2)) ** 0.5
    scale = 1 + z**2 / count
    return [max(0.0, (centre - reach) / scale), min(1.0, (centre + reach) / scale)]


def _calibration_bins(
    labels: Labels, truth: np.ndarray, probabilities: np.ndarray
) -> list[dict[str, float]]:
    """How often the top class is right at each confidence; for multi-label data, each label."""
    if labels.multi_label:
        confidence, right = probabilities.ravel(), truth.ravel()
    else:
        confidence, right = probabilities.max(axis=1), truth[labels.decide(probabilities)]
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return [
        {
            "confidence": float(confidence[inside].mean()),
            "accuracy": float(right[inside].mean()),
            "count": int(inside.sum()),
        }
        for inside in (bins == number for number in np.unique(bins))
    ]
