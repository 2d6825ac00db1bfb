"""The tokens of each side. They keep case, punctuation and spacing, so they give the text back."""

import re
import unicodedata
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
from rnn_cli.text.vocabulary import OOV_ID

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
    composes: bool = False  # Unicode, so that both spellings of é or 한 are one token

    @classmethod
    def fit(cls, settings: TokenizerConfig, texts: Sequence[str]) -> Self:
        whole = "".join(texts)
        case = "lower" if whole.islower() else "upper" if whole.isupper() else None
        return cls(settings, choose_level(settings, texts), case, composes=True)

    def __call__(self, text: str) -> list[str]:
        text = unicodedata.normalize("NFC", text) if self.composes else text
        return tokenize(self.level, text.strip())

    def tokenize_batch(self, texts: Sequence[str]) -> TokenizedTexts:
        return from_token_lists(map(self, texts))


class SourceFeaturizer(Featurizer):
    tokenizer: SourceTokenizer

    def to_ids(self, tokens: TokenizedTexts) -> Any:
        """Look up ids in the training sources' letter case, and a full-width form as the plain."""
        inputs = super().to_ids(tokens)
        spellings = tokens.unique_tokens
        if self.tokenizer.case:
            spellings = [getattr(token, self.tokenizer.case)() for token in spellings]
        ids = self.vocabulary.lookup(spellings)
        plain = self.vocabulary.lookup([unicodedata.normalize("NFKC", t) for t in spellings])
        np.copyto(inputs.unique_token_ids, np.where(ids == OOV_ID, plain, ids))
        return inputs

    def tokenizer_config(self) -> dict[str, Any]:
        return {
            "source": {key: getattr(self.tokenizer, key) for key in ("level", "case", "composes")}
        }

    @staticmethod
    def load_tokenizer(
        document: dict[str, Any], settings: TokenizerConfig, read: FileReader
    ) -> TokenizerProtocol:
        # A run of format 5 composes too, unless it was trained on decomposed texts.
        composes = unicodedata.is_normalized("NFC", "".join(document["vocabulary"]))
        return SourceTokenizer(settings, **{"composes": composes} | document["source"])
