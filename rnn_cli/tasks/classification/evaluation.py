"""Scores a classifier's predictions against the true labels."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.data.labels import as_numeric_scale
from rnn_cli.tasks import scores
from rnn_cli.tasks.classification.decisions import Decisions, DecodedClasses
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.tasks.scores import Metrics

# Two classes are confused if this many rows, and this fraction of theirs, go to the other.
CONFUSED_ROWS = 4
CONFUSED_FRACTION = 0.08


class ClassEvaluation(NamedTuple):
    """The true labels, probabilities and predicted labels, each as (rows, classes)."""

    task: Decisions
    y_true: np.ndarray
    probabilities: np.ndarray
    y_pred: np.ndarray

    @classmethod
    def from_decoded(
        cls, task: Decisions, target: Classes, decoded: DecodedClasses
    ) -> "ClassEvaluation":
        """Line up predictions and labels. A label that the model lacks gets a probability of 0."""
        unseen = sorted(target.counts().keys() - task.names)
        wider = replace(task, names=(*task.names, *unseen))
        padding = [(0, 0), (0, len(unseen))]
        probabilities = np.pad(decoded.probabilities, padding)
        y_pred = np.pad(task.y_pred(decoded), padding)
        return cls(wider, wider.multi_hot(target.labels), probabilities, y_pred)

    @property
    def is_correct(self) -> np.ndarray:
        return (self.y_pred == self.y_true).all(axis=1)

    def metrics(self, confidence: np.ndarray, split_groups: np.ndarray) -> Metrics:
        """Compute every metric. `accuracy` counts the rows with exactly the right labels."""
        task, y_true, probabilities, y_pred = self
        hits = y_true & y_pred
        metrics: Metrics = {"examples": len(y_true), **scores.classification_scores(y_true, y_pred)}
        if task.multi_label:
            counts = np.column_stack([hits.sum(axis=1), y_true.sum(axis=1) + y_pred.sum(axis=1)])
            metrics["micro_f1_interval"] = scores.bootstrap_interval(
                _micro_f1, counts, split_groups
            )
        elif numbers := as_numeric_scale(task.names):
            true, predicted = (np.take(numbers, each.argmax(axis=1)) for each in (y_true, y_pred))
            metrics["mae"] = float(np.abs(true - predicted).mean())
        by_class = scores.per_class(hits.sum(axis=0), y_true.sum(axis=0), y_pred.sum(axis=0))
        sample_size = scores.effective_sample_size(self.is_correct, split_groups)
        return metrics | {
            "accuracy_interval": scores.wilson_interval(metrics["accuracy"], sample_size),
            "loss": task.log_loss(y_true, probabilities),
            **scores.calibration(*task.calibration_outcomes(y_true, probabilities, y_pred)[:2]),
            "confidence_error": scores.calibration(confidence, self.is_correct)[
                "calibration_error"
            ],
            "per_class": dict(zip(task.names, by_class, strict=True)),
            "averaged_without_rows": task.selected_names(y_pred.any(axis=0) & ~y_true.any(axis=0)),
            "confusion_matrix": task.confusion_matrix(y_true, y_pred),
        }

    def confused_pairs(self) -> list[dict[str, Any]]:
        """Return the pairs of classes that are often mistaken for each other."""
        missed = (self.y_true & ~self.y_pred).astype(np.float32)
        added = (self.y_pred & ~self.y_true).astype(np.float32)
        swapped = missed.T @ added
        mixed = np.triu(swapped + swapped.T).astype(int)
        support = self.y_true.sum(axis=0)
        fractions = mixed / np.maximum(support[:, None] + support, 1)
        names = self.task.names
        pairs: list[dict[str, Any]] = [
            {"classes": [names[a], names[b]], "rows": int(mixed[a, b]), "share": fractions[a, b]}
            for a, b in np.argwhere((mixed >= CONFUSED_ROWS) & (fractions >= CONFUSED_FRACTION))
        ]
        return sorted(pairs, key=lambda pair: -pair["share"])


def _micro_f1(counts: np.ndarray) -> float:
    """Compute micro-F1 from each row's true positives, and its true plus predicted labels."""
    hits, either = counts.sum(axis=0)
    return float(2 * hits / max(either, 1))
