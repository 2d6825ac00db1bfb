"""Counts blank or unusual inputs over the chunks of a file, and then warns about them."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from rnn_cli.data.inputs import Inputs
from rnn_cli.errors import pluralize, shorten
from rnn_cli.features.model_inputs import OODSignals

log = logging.getLogger(__name__)

RARE = 0.05  # of the held-out texts lie under each floor
MIN_ROWS = 20  # to say something of them all


class OODThresholds(NamedTuple):
    known_share: float
    similarity: float

    @classmethod
    def fit(cls, held_out: OODSignals) -> Self:
        signals = (held_out.known_share, held_out.similarity)
        return cls(*(float(np.quantile(signal, RARE, method="lower")) for signal in signals))


@dataclass
class InputWarnings:
    """Counts that add up over the chunks of a file. The counters go by each column's key."""

    rows: Counter[str] = field(default_factory=Counter)  # all, empty, with words, unknown, strange
    blank: Counter[str] = field(default_factory=Counter)
    unread: Counter[str] = field(default_factory=Counter)
    first_unread: dict[str, str] = field(default_factory=dict)

    def count_cells(self, inputs: Inputs, unread: list[list[str]]) -> None:
        """Count the rows, the empty texts, and each column's blank and unusable cells."""
        self.rows["all"] += len(inputs)
        if not inputs.tabular_columns:
            self.rows["empty"] += sum(not text.strip() for text in inputs.texts)
        for key, cells in inputs.tabular_columns.items():
            self.blank[key] += sum(cell.is_blank for cell in cells)
        for row, keys in enumerate(unread):
            for key in keys:
                self.unread[key] += 1
                self.first_unread.setdefault(key, inputs.columns[key][row].written)

    def count_unknown(self, ood_signals: OODSignals) -> None:
        is_unknown = (ood_signals.words > 0) & (ood_signals.known_words == 0)
        self.rows["unknown"] += int(is_unknown.sum())

    def count_ood(self, ood_signals: OODSignals, thresholds: OODThresholds) -> None:
        has_new_words = ood_signals.known_share < thresholds.known_share
        is_below = has_new_words | (ood_signals.similarity < thresholds.similarity)
        has_words = ood_signals.words > 0
        self.rows["with words"] += int(has_words.sum())
        self.rows["strange"] += int((is_below & has_words).sum())

    def add(self, later: Self) -> None:
        self.rows += later.rows
        self.blank += later.blank
        self.unread += later.unread
        self.first_unread = later.first_unread | self.first_unread

    def warn_about_skipped(self) -> None:
        if skipped := self.rows["too long"]:
            log.warning(
                "No output for %s over tokenizer.max_length. Split long ones into shorter ones.",
                pluralize(skipped, "source"),
            )

    def warn_about_cells(self) -> None:
        """Warn about skipped rows, and columns that are always blank or have unusable cells."""
        self.warn_about_skipped()
        rows = self.rows["all"]
        for key in self.unread | self.blank:
            if self.blank[key] == rows and (rows >= MIN_ROWS or self.unread[key]):
                log.warning("The column %r is blank in every row, unlike in training.", key)
            elif self.unread[key]:
                log.warning(
                    "The column %r has %s that the model cannot use, such as %r. Such cells "
                    "count as blank.",
                    *(key, pluralize(self.unread[key], "cell"), shorten(self.first_unread[key])),
                )

    def warn_about_texts(self) -> None:
        """Warn about texts that are out of distribution, wholly unknown or empty."""
        judged = self.rows["with words"]
        if judged >= MIN_ROWS and self.rows["strange"] >= judged / 2:
            log.warning(
                "%.0f%% of these texts are unusually far from the training texts, so the run's "
                "score does not hold for them. Check the file and the --run, or label some of "
                "these and use `rnn train --from`.",
                100 * self.rows["strange"] / judged,
            )
        if unknown := self.rows["unknown"]:
            log.warning(
                "No word of %s is in the model's vocabulary, so the prediction is unreliable.",
                "this text" if self.rows["all"] == 1 else pluralize(unknown, "text"),
            )
        if empty := self.rows["empty"]:
            rows = pluralize(empty, "row")
            log.warning("%s had no text, so any prediction there is a blind guess.", rows)
