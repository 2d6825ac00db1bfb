"""Notices when a file is, as a whole, far less familiar than the held-out rows were."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from rnn_cli.features.familiarity import Familiarity

RARE = 0.05  # of the held-out texts lie under each floor
FEWEST_TEXTS = 20


@dataclass
class FamiliarityFloor:
    known_share: float
    similarity: float
    texts: int = field(default=0, init=False)  # that were counted
    texts_below: int = field(default=0, init=False)

    @classmethod
    def of(cls, held_out: Familiarity) -> Self:
        signs = (held_out.known_share, held_out.similarity)
        return cls(*(float(np.quantile(sign, RARE, method="lower")) for sign in signs))

    def count(self, familiarity: Familiarity) -> None:
        has_new_words = familiarity.known_share < self.known_share
        is_below = has_new_words | (familiarity.similarity < self.similarity)
        has_words = familiarity.words > 0
        self.texts += int(has_words.sum())
        self.texts_below += int((is_below & has_words).sum())

    def add(self, other: Self) -> None:
        self.texts += other.texts
        self.texts_below += other.texts_below

    def warning(self) -> str | None:
        if self.texts < FEWEST_TEXTS or self.texts_below < self.texts / 2:
            return None
        return (
            f"{self.texts_below / self.texts:.0%} of these texts are less like the training texts "
            "than nearly all of the held-out rows were, so the run's score does not hold for them. "
            "Check the file and the --run, or label some of these and use `rnn train --from`."
        )
