"""A classifier's answers beside the truth, and the scores that follow."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.data.labels import numbers_in
from rnn_cli.tasks import scores
from rnn_cli.tasks.classification.decisions import Decisions
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.tasks.scores import Metrics

# Two classes are confused if this many rows, and this share of theirs, go to the other.
CONFUSED_ROWS = 4
CONFUSED_SHARE = 0.08


class Marked(NamedTuple):
    """The arrays are (rows, classes)."""

    task: Decisions
    truth: np.ndarray
    probabilities: np.ndarray
    decided: np.ndarray

    @classmethod
    def of(cls, task: Decisions, truth: Classes, probabilities: np.ndarray) -> "Marked":
        """A label that the model lacks becomes a class of probability 0."""
        unseen = sorted(truth.counts().keys() - task.names)
        wider = replace(task, names=(*task.names, *unseen))
        probabilities = np.pad(probabilities, [(0, 0), (0, len(unseen))])
        decided = wider.decide(probabilities) & (np.arange(len(wider.names)) < len(task.names))
        return cls(wider, wider.truth(truth.labels), probabilities, decided)

    @property
    def is_right(self) -> np.ndarray:
        return (self.decided == self.truth).all(axis=1)

    def metrics(self, confidence: np.ndarray, families: np.ndarray) -> Metrics:
        """`accuracy` is the share of rows with exactly the right labels."""
        task, truth, probabilities, decided = self
        hits = truth & decided
        metrics: Metrics = {"examples": len(truth), **scores.of_decisions(truth, decided)}
        if task.multi_label:
            counts = np.column_stack([hits.sum(axis=1), truth.sum(axis=1) + decided.sum(axis=1)])
            metrics["micro_f1_interval"] = scores.bootstrap_interval(_micro_f1, counts, families)
        elif numbers := numbers_in(task.names):
            true, given = (np.take(numbers, each.argmax(axis=1)) for each in (truth, decided))
            metrics["mae"] = float(np.abs(true - given).mean())
        by_class = scores.per_class(hits.sum(axis=0), truth.sum(axis=0), decided.sum(axis=0))
        worth = scores.independent_rows(self.is_right, families)
        return metrics | {
            "accuracy_interval": scores.wilson_interval(metrics["accuracy"], worth),
            "loss": task.log_loss(truth, probabilities),
            **scores.calibration(*task.stated(truth, probabilities)[:2]),
            "confidence_error": scores.calibration(confidence, self.is_right)["calibration_error"],
            "per_class": dict(zip(task.names, by_class, strict=True)),
            "averaged_without_rows": task.chosen(decided.any(axis=0) & ~truth.any(axis=0)),
            "confusion_matrix": task.confusion_matrix(truth, decided),
        }

    def confused_pairs(self) -> list[dict[str, Any]]:
        missed = (self.truth & ~self.decided).astype(np.float32)
        added = (self.decided & ~self.truth).astype(np.float32)
        swapped = missed.T @ added
        mixed = np.triu(swapped + swapped.T).astype(int)
        support = self.truth.sum(axis=0)
        shares = mixed / np.maximum(support[:, None] + support, 1)
        names = self.task.names
        pairs: list[dict[str, Any]] = [
            {"classes": [names[a], names[b]], "rows": int(mixed[a, b]), "share": shares[a, b]}
            for a, b in np.argwhere((mixed >= CONFUSED_ROWS) & (shares >= CONFUSED_SHARE))
        ]
        return sorted(pairs, key=lambda pair: -pair["share"])


def _micro_f1(counts: np.ndarray) -> float:
    """From each row's labels that were rightly given, and those that were true or given."""
    hits, either = counts.sum(axis=0)
    return float(2 * hits / max(either, 1))
