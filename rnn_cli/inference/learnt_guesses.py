"""A model is surer of a text whose guessed label it learnt, with no more reason to be.

So some unlabelled texts are withheld from it. The confidence of a learnt text is then lowered to
that of the withheld text of the same rank.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.data.identity import text_hashes
from rnn_cli.tasks.capabilities import HasConfidence

WITHHELD_SHARE = 0.1
MOST_WITHHELD = 400
FEWEST_TO_SPARE_ANY = 20
RANKS = np.linspace(0, 1, 21)


def is_withheld(texts: Sequence[str]) -> np.ndarray:
    """By the text alone, so that its copies are withheld with it."""
    if len(texts) < FEWEST_TO_SPARE_ANY:
        return np.zeros(len(texts), bool)
    share = min(WITHHELD_SHARE, MOST_WITHHELD / max(len(texts), 1))
    return text_hashes(texts) / 2**64 < share


class LearntGuesses(NamedTuple):
    hashes: np.ndarray  # of their texts
    learnt: np.ndarray  # the confidence at each of the `RANKS`
    withheld: np.ndarray

    @classmethod
    def measured(
        cls, task: HasConfidence, texts: Sequence[str], learnt: Any, withheld: Any
    ) -> "LearntGuesses":
        """From the task's answers for some of the learnt `texts`, and for the withheld ones."""
        return cls(
            np.unique(text_hashes(texts)), _at_ranks(task, learnt), _at_ranks(task, withheld)
        )

    def corrected(self, task: HasConfidence, texts: Sequence[str], answers: Any) -> Any:
        is_learnt = np.isin(text_hashes(texts), self.hashes)

        def lowered(owners: np.ndarray, confidence: np.ndarray) -> np.ndarray:
            fair = np.minimum(np.interp(confidence, self.learnt, self.withheld), confidence)
            return np.where(is_learnt[owners], fair, confidence)

        return task.with_confidence(answers, lowered)


def _at_ranks(task: HasConfidence, answers: Any) -> np.ndarray:
    found: list[float] = []

    def noted(owners: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        found.extend(confidence)
        return confidence

    task.with_confidence(answers, noted)
    return np.quantile(found or [0], RANKS)
