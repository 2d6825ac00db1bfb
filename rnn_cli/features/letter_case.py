"""What a token looks like as it was written, which lower-casing hides from its id."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rnn_cli.features.base import Feature, FeatureContext, SavedFeature
from rnn_cli.features.subwords import LookupFeatures
from rnn_cli.system.storage import FileReader
from rnn_cli.text.tokens import TokenizedTexts

# A channel for each: 1 where it matches a token's whole `case_pattern`. That of "Paris" is "Aa".
CASE_PATTERNS = ("a", "Aa", "A", ".*aA.*", "0", ".*0.*", "[^Aa0]+", ".+[^Aa0].*")


@dataclass(frozen=True)
class LetterCase(Feature):
    shapes: tuple[str, ...] = CASE_PATTERNS

    key = "letter_case"

    @property
    def width(self) -> int:
        return len(self.shapes)

    @classmethod
    def from_context(cls, context: FeatureContext) -> Self | None:
        return cls() if context.config.features.letter_case else None

    def transform(self, tokens: TokenizedTexts, cache: bool) -> LookupFeatures:
        """Flag which case patterns each token matches."""
        cased = tokens.cased
        shapes = list(map(case_pattern, cased.unique_tokens))
        flags = {
            s: [bool(re.fullmatch(pattern, s)) for pattern in self.shapes] for s in set(shapes)
        }
        return LookupFeatures(
            np.array([flags[shape] for shape in shapes], np.float16), cased.token_indices
        )

    def save(self) -> SavedFeature:
        return SavedFeature({"shapes": self.shapes})

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        return cls(tuple(entry["shapes"]))


def case_pattern(word: str) -> str:
    """Return a word's shape: A for a run of capitals, a for other letters and 0 for digits."""
    kinds = (
        "A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else c for c in word
    )
    return re.sub(r"(.)\1+", r"\1", "".join(kinds))
