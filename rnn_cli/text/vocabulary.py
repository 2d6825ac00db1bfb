"""Tokens to ids. Id 0 is padding."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from rnn_cli.text.tokens import stable_hashes

if TYPE_CHECKING:
    from rnn_cli.config.schema import TokenizerConfig

OOV_ID = 1


@dataclass(frozen=True)
class Vocabulary:
    settings: TokenizerConfig
    ids: dict[str, int]  # empty under hashing
    hidden: frozenset[str] = frozenset()  # tokens that have an id, yet count as unknown

    @classmethod
    def fit(cls, settings: TokenizerConfig, counts: dict[str, int], even_cut: bool) -> Vocabulary:
        if settings.index == "hash":
            return cls(settings, {})
        reserved = [settings.oov_token] if settings.oov_token else []
        least = settings.least_count(sum(counts.values()))
        words = [w for w, n in counts.items() if n >= least and w not in reserved]
        if settings.num_words and (room := settings.num_words - 1 - len(reserved)) < len(words):
            words = _cut_evenly(words, counts, room) if even_cut else words[:room]
        return cls(settings, {token: number for number, token in enumerate(reserved + words, 1)})

    def knowing_only(self, counts: dict[str, int]) -> Vocabulary:
        """With the same ids, but without the tokens that are too rare in these counts."""
        least = self.settings.least_count(sum(counts.values()))
        rare = {token for token in self.ids if counts.get(token, 0) < least}
        return replace(self, hidden=frozenset(rare))

    @property
    def size(self) -> int:
        """The number of ids, padding included."""
        if self.settings.index == "hash" and self.settings.num_words:
            return self.settings.num_words
        return len(self.ids) + 1

    @property
    def has_oov(self) -> bool:
        return self.settings.index == "frequency" and self.settings.oov_token is not None

    @property
    def blank_id(self) -> int:
        """Stands for a text with no tokens, since cuDNN refuses a row that is all padding."""
        return OOV_ID if self.has_oov else self.size

    @property
    def table_rows(self) -> int:
        return max(self.size, self.blank_id + 1)

    def look_up(self, lexicon: list[str]) -> np.ndarray:
        """An id for each entry; 0 for the padding entry and for tokens to drop."""
        if self.settings.index == "hash":
            ids = (stable_hashes(lexicon) % np.uint64(self.size - 1)).astype(np.int32) + 1
        else:
            unknown = OOV_ID if self.has_oov else 0
            ids = np.array([self.ids.get(token, unknown) for token in lexicon], np.int32)
            if self.hidden:
                ids[[token in self.hidden for token in lexicon]] = unknown
        ids[0] = 0
        return ids


def _cut_evenly(words: list[str], counts: dict[str, int], room: int) -> list[str]:
    """Keep `room` words; of those tied at the cut, an even spread rather than the first.

    In data sorted by class, the first would all come from one class. "Unknown" would then mean
    the other class in training, and mislead the model on every new text.
    """
    cut = counts[words[room]]
    above = [w for w in words if counts[w] > cut]
    tied = [w for w in words if counts[w] == cut]
    places = room - len(above)
    return above + [tied[place * len(tied) // places] for place in range(places)]
