"""The tokens of each side. They keep case, punctuation and spacing, so they give the text back."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import regex

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.features.featurizer import Featurizer, TokenizerProtocol
from rnn_cli.system.storage import FileReader
from rnn_cli.text.languages import is_chinese
from rnn_cli.text.tokens import TokenizedTexts, from_token_lists

PATTERNS = {
    "characters": regex.compile(r"(?s)."),
    "Chinese characters": regex.compile(r"(?s)[A-Za-z]+|."),  # a Latin name is copied whole
    "spaced symbols": regex.compile(r"\S+"),
    # Each with any space before it. Numbers go digit by digit, since new texts bring new ones.
    "words": regex.compile(r"(?s) ?(?:[^\W\d]|\p{M})+| ?\S|\s"),
}
SAMPLE = 20_000
MOSTLY = 0.8
RARE_WORDS = 0.3  # where this fraction of the words occur only once, word tokens are too sparse
UNSPLIT = re.compile(r"\w\w[,;:!?.]$|^\d\d+$")  # a word with its punctuation, or a long number
MAX_UNSPLIT = 0.01  # of the words, in texts that are split already


def choose_level(settings: TokenizerConfig, texts: Sequence[str]) -> str:
    """Choose the key of `PATTERNS` that suits these texts."""
    texts = list(dict.fromkeys(texts))[:: len(texts) // SAMPLE + 1]
    words = Counter(word for text in texts for word in text.split())
    if settings.level == "char":
        return "characters"
    if is_chinese(texts):
        return "Chinese characters"
    are_single_words = sum(len(text.split()) < 2 for text in texts) >= MOSTLY * len(texts)
    if are_single_words or list(words.values()).count(1) > RARE_WORDS * words.total():
        return "characters"
    unsplit = sum(count for word, count in words.items() if UNSPLIT.search(word))
    return "words" if unsplit > MAX_UNSPLIT * words.total() else "spaced symbols"


def tokenize(level: str, text: str) -> list[str]:
    return PATTERNS[level].findall(f" {text}" if level == "words" and text else text)


def detokenize(level: str, tokens: Iterable[str]) -> str:
    return (" " if level == "spaced symbols" else "").join(tokens).strip()


@dataclass(frozen=True)
class SourceTokenizer:
    settings: TokenizerConfig
    level: str
    case: str | None = None  # "lower" or "upper", if all the training sources are so

    @classmethod
    def fit(cls, settings: TokenizerConfig, texts: Sequence[str]) -> Self:
        whole = "".join(texts)
        case = "lower" if whole.islower() else "upper" if whole.isupper() else None
        return cls(settings, choose_level(settings, texts), case)

    def __call__(self, text: str) -> list[str]:
        return tokenize(self.level, text.strip())

    def tokenize_batch(self, texts: Sequence[str]) -> TokenizedTexts:
        return from_token_lists(map(self, texts))


class SourceFeaturizer(Featurizer):
    tokenizer: SourceTokenizer

    def to_ids(self, tokens: TokenizedTexts) -> Any:
        """Look up ids, in the training sources' letter case if they all had the same."""
        inputs = super().to_ids(tokens)
        if self.tokenizer.case:
            recased = [getattr(token, self.tokenizer.case)() for token in tokens.unique_tokens]
            np.copyto(inputs.unique_token_ids, self.vocabulary.lookup(recased))
        return inputs

    def tokenizer_config(self) -> dict[str, Any]:
        return {"source": {"level": self.tokenizer.level, "case": self.tokenizer.case}}

    @staticmethod
    def load_tokenizer(
        document: dict[str, Any], settings: TokenizerConfig, read: FileReader
    ) -> TokenizerProtocol:
        return SourceTokenizer(settings, **document["source"])
