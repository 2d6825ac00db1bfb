"""The classes: which spellings are the same one, and how they become numbers and back."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.errors import listing

log = logging.getLogger(__name__)


def label_key(label: str) -> str:
    """Equal for labels that differ by case, width or spaces, and for 1 and 1.0, but not 01."""
    key = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return re.sub(r"^(-?(?:0|[1-9]\d*))[.,]00?$", r"\1", key)


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [(len(part), part) if index % 2 else (0, part) for index, part in enumerate(parts)]


def unify_spellings(examples: Examples, known: Iterable[str] = ()) -> Examples:
    """Give each class one spelling: the `known` one, or else its commonest."""
    counts = Counter(label for labels in examples.labels for label in labels)
    variants = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], len(label))):
        variants[label_key(label)].append(label)
    chosen = {key: labels[0] for key, labels in variants.items()}
    chosen |= {label_key(label): label for label in known}
    spelling = {label: chosen[label_key(label)] for label in counts}
    changed = [label for label in counts if spelling[label] != label]
    if changed:
        log.info(
            "Read %s as %s (labels changed: %d).",
            listing(changed, 5),
            listing([spelling[label] for label in changed], 5),
            sum(counts[label] for label in changed),
        )
    labels = [tuple(dict.fromkeys(spelling[label] for label in row)) for row in examples.labels]
    return replace(examples, labels=labels)


@dataclass(frozen=True)
class Labels:
    names: tuple[str, ...]
    multi_label: bool = False
    threshold: float = 0.5  # from which a label is given, if `multi_label`

    @classmethod
    def of(cls, examples: Examples) -> "Labels":
        names = sorted({label for row in examples.labels for label in row}, key=str)
        return cls(tuple(sorted(names, key=natural_order)), examples.multi_label)

    @property
    def binary(self) -> bool:
        return len(self.names) == 2 and not self.multi_label

    @property
    def task(self) -> str:
        return "multi-label" if self.multi_label else "binary" if self.binary else "multi-class"

    @property
    def outputs(self) -> int:
        """A binary model has one output, for the second class."""
        return 1 if self.binary else len(self.names)

    def indicators(self, examples: Examples) -> np.ndarray:
        """(rows, classes) bool"""
        column = {name: index for index, name in enumerate(self.names)}
        matrix = np.zeros((len(examples), len(self.names)), bool)
        for row, labels in enumerate(examples.labels):
            for label in labels:
                matrix[row, column[label]] = True
        return matrix

    def targets(self, examples: Examples) -> np.ndarray:
        """(rows, outputs) bool"""
        return self.indicators(examples)[:, -self.outputs :]

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """(rows, outputs) to (rows, classes)"""
        logits = logits.astype(np.float64)
        if self.binary:
            logits = np.hstack([np.zeros_like(logits), logits])
        if self.multi_label:
            return np.exp(-np.logaddexp(0, -logits))
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def log_odds(self, logits: np.ndarray, label: int) -> np.ndarray:
        """(rows,) for one class. Unlike its probability, this does not saturate."""
        if self.binary:
            return logits[:, 0] if label else -logits[:, 0]
        if self.multi_label:
            return logits[:, label]
        return logits[:, label] - np.logaddexp.reduce(np.delete(logits, label, axis=1), axis=1)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """(rows, classes) bool"""
        if self.multi_label:
            return probabilities >= self.threshold
        return np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None]
