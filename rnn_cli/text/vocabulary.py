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
        """Build a vocabulary of the commonest tokens, within `num_words` and `min_count`."""
        if settings.index == "hash":
            return cls(settings, {})
        reserved = [settings.oov_token] if settings.oov_token else []
        min_count = settings.resolve_min_count(sum(counts.values()))
        words = [w for w, n in counts.items() if n >= min_count and w not in reserved]
        if settings.num_words and (room := settings.num_words - 1 - len(reserved)) < len(words):
            words = _truncate_with_even_ties(words, counts, room) if even_cut else words[:room]
        return cls(
            settings, {token: token_id for token_id, token in enumerate(reserved + words, 1)}
        )

    def hide_rare_tokens(self, counts: dict[str, int]) -> Vocabulary:
        """Keep the ids, but treat tokens that are too rare in these counts as unknown."""
        min_count = self.settings.resolve_min_count(sum(counts.values()))
        rare = {token for token in self.ids if counts.get(token, 0) < min_count}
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
        """The id for a text with no tokens, since cuDNN refuses a row that is all padding."""
        return OOV_ID if self.has_oov else self.size

    @property
    def table_rows(self) -> int:
        return max(self.size, self.blank_id + 1)

    def lookup(self, unique_tokens: list[str]) -> np.ndarray:
        """Return each token's id, with 0 for padding and for tokens to drop."""
        if self.settings.index == "hash":
            ids = (stable_hashes(unique_tokens) % np.uint64(self.size - 1)).astype(np.int32) + 1
        else:
            unknown = OOV_ID if self.has_oov else 0
            ids = np.array([self.ids.get(token, unknown) for token in unique_tokens], np.int32)
            if self.hidden:
                ids[[token in self.hidden for token in unique_tokens]] = unknown
        ids[0] = 0
        return ids


def _truncate_with_even_ties(words: list[str], counts: dict[str, int], size: int) -> list[str]:
    """Keep `room` words; of those tied at the cut, an even spread rather than the first.

    In data sorted by class, the first would all come from one class. "Unknown" would then mean
    the other class in training, and mislead the model on every new text.
    """
    cut = counts[words[size]]
    above = [w for w in words if counts[w] > cut]
    tied = [w for w in words if counts[w] == cut]
    slots = size - len(above)
    return above + [tied[index * len(tied) // slots] for index in range(slots)]
