"""Corrects a model's overconfidence on the pseudo-labelled texts that it was trained on.

Some unlabelled texts are withheld from training. The confidence of a pseudo-labelled text is then
lowered to that of the withheld text of the same quantile.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.data.identity import text_hashes
from rnn_cli.tasks.capabilities import HasConfidence

WITHHELD_FRACTION = 0.1
MAX_WITHHELD = 400
MIN_TEXTS_TO_WITHHOLD = 20
RANKS = np.linspace(0, 1, 21)


def is_withheld(texts: Sequence[str]) -> np.ndarray:
    """Choose texts to withhold by their hash, so that a text's copies are withheld with it."""
    if len(texts) < MIN_TEXTS_TO_WITHHOLD:
        return np.zeros(len(texts), bool)
    fraction = min(WITHHELD_FRACTION, MAX_WITHHELD / max(len(texts), 1))
    return text_hashes(texts) / 2**64 < fraction


class PseudoLabelCalibrator(NamedTuple):
    hashes: np.ndarray  # of their texts
    learnt: np.ndarray  # the confidence at each of the `RANKS`
    withheld: np.ndarray

    @classmethod
    def fit(
        cls, task: HasConfidence, texts: Sequence[str], trained_on: Any, withheld: Any
    ) -> "PseudoLabelCalibrator":
        """Measure the confidence quantiles of pseudo-labelled texts and of withheld ones."""
        return cls(
            np.unique(text_hashes(texts)),
            _confidence_quantiles(task, trained_on),
            _confidence_quantiles(task, withheld),
        )

    def transform(self, task: HasConfidence, texts: Sequence[str], decoded: Any) -> Any:
        """Lower the confidence of each text that was pseudo-labelled in training."""
        is_trained_on = np.isin(text_hashes(texts), self.hashes)

        def lowered(row_ids: np.ndarray, confidence: np.ndarray) -> np.ndarray:
            fair = np.minimum(np.interp(confidence, self.learnt, self.withheld), confidence)
            return np.where(is_trained_on[row_ids], fair, confidence)

        return task.with_confidence(decoded, lowered)


def _confidence_quantiles(task: HasConfidence, decoded: Any) -> np.ndarray:
    """Return the quantiles of every confidence in a task's decoded outputs."""
    values: list[float] = []

    def record(row_ids: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        values.extend(confidence)
        return confidence

    task.with_confidence(decoded, record)
    return np.quantile(values or [0], RANKS)
