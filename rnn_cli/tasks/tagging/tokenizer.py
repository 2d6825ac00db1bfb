"""A tagger's tokenizer, which records each token's offsets in the text.

Tokens are found in the text as it was given, and only then normalized, so no offset can shift.
"""

from __future__ import annotations

import html
import unicodedata
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import regex

from rnn_cli.features.featurizer import Featurizer, TokenizerProtocol
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.system.storage import FileReader
from rnn_cli.text.languages import is_chinese
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokenizer import EMOJI, UNSPACED
from rnn_cli.text.tokens import (
    ENTITY_BOUNDARY,
    NEW_SENTENCE,
    TokenAlignment,
    TokenizedTexts,
    from_token_lists,
)
from rnn_cli.text.windows import Windows

if TYPE_CHECKING:
    from rnn_cli.config.schema import TokenizerConfig

SAMPLE = 500  # texts
MAX_TOKEN_LENGTH = 200  # of a token's characters, which normalising would take quadratic time for

_IGNORED = r"\s\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cs}"
_LETTER = (
    r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=Complex_Context}"
    rf"{_IGNORED}]]"
)
_ENTITY = r"&(?:#\d{1,7}|#[xX]\p{AHex}{1,6}|[A-Za-z][A-Za-z0-9]{1,30});"
_ACCENTED_ENTITY = r"&[A-Za-z](?:acute|grave|circ|uml|tilde|cedil|ring|slash);"
_NOT = rf"(?i:n['’]t)(?!{_LETTER})"
# Corpora split "it's" and "don't" so, and a name ends before its "'s".
_WORDS = (
    r"(?i:https?://|www\.)[!-;=?-~]*[A-Za-z0-9/]",
    r"[A-Za-z0-9][\w.+-]{0,63}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+",
    r"@[A-Za-z0-9_]+",
    rf"(?:[A-Za-z]\.){{2,}}(?!{_LETTER})",
    r"\d+(?:[.,:]\d+)+",
    _NOT,
    rf"['’](?i:s|m|d|ll|re|ve)(?!{_LETTER})",
    rf"(?:(?!{_NOT}){_LETTER}|[\u00ad\u200c\u200d](?={_LETTER}))+",
)
_REPEATED_MARK = r"\.{2,}|-{2,}|`{2}|'{2}"
_ONE_CHARACTER = rf"[^{_IGNORED}]\p{{M}}*"

MARK = r"[\p{P}<>|`]"
_ABBREVIATION = r"(?<!\S)\p{L}|\.\p{L}|\b(?i:mrs?|ms|dr|prof|st|mt|ft|jr|sr|inc|ltd|co|vs|no)"
_CLOSING = r"[\"'”’)\]）」』]*"
_SENTENCE_END = (
    rf"(?:(?<!{_ABBREVIATION})\.+|[!?]+)(?={_CLOSING}\s)"
    rf"|[.!?]+(?={_CLOSING}[ \t]*(?:[\r\n]|$))|[。！？]+"
)
_LAST_MARK = r"[.!?。！？]\W*$"
_BLANK_LINE = r"\n[ \t\r]*\n|\r\r"
# Of the marks that are passed over, those that join words do not end an entity.
_PARTING_MARK = rf"&nbsp;(*SKIP)(*FAIL)|(?!(?<=\w)[-'’&]\w|(?<={_ABBREVIATION})\.){MARK}"
FEW_TEXTS = 0.02
MAX_WITH_SEVERAL = 0.15  # of the texts, for a model to count as one of single sentences


def token_pattern(settings: TokenizerConfig, texts: Sequence[str]) -> str:
    """Build the regex that matches a token in texts like these.

    Mostly Chinese texts go character by character, their digits and letters too, as Chinese corpora
    are tagged.
    """
    words: list[str] = []
    marks = [_ONE_CHARACTER]
    if not (is_chinese(texts) or settings.level == "char"):
        *words, word = _WORDS
        if settings.strip_html:
            word = word.replace("(?:", f"(?:{_ACCENTED_ENTITY}|", 1)
        words += [word, UNSPACED]
        marks.insert(0, _REPEATED_MARK)
    entities = [_skipped("&nbsp;"), _ENTITY] if settings.strip_html else []
    shown = regex.compile("(?V1)" + "|".join([*words, EMOJI, *entities, *marks]))
    return "(?V1)" + "|".join(
        [*words, EMOJI, *entities, *_unseen_punctuation_patterns(shown, texts), *marks]
    )


def _unseen_punctuation_patterns(token: regex.Pattern[str], texts: Sequence[str]) -> list[str]:
    """Return patterns that skip the punctuation that these texts never have.

    The network has learned that an unknown token is most likely a name.
    """
    shown: set[str] = set()
    for text in texts:
        if {*regex.findall(MARK, text)} - shown:
            shown |= {match[0] for match in token.findall(text) if not regex.search(r"\w\w", match)}
    seen = "".join(f"\\U{ord(mark):08x}" for mark in sorted(shown) if regex.match(MARK, mark))
    patterns = [f"[{MARK}--[{seen}]]" if seen else MARK]
    if (
        _fraction_matching(_LAST_MARK, texts) < FEW_TEXTS
    ):  # a full stop may still be known, from "st. louis"
        patterns.append(_SENTENCE_END)
    return list(map(_skipped, patterns))


def _skipped(pattern: str) -> str:
    return f"(?:{pattern})(*SKIP)(*FAIL)"


def sentence_end_pattern(texts: Sequence[str]) -> str:
    """Build the regex at which a text is cut into segments that the network reads one by one.

    A model that was trained on single sentences must get single sentences.
    """
    ends = [_BLANK_LINE]
    if _fraction_matching(rf"(?:{_SENTENCE_END})\W*\w", texts) <= MAX_WITH_SEVERAL:
        ends.append(f"(?:{_SENTENCE_END}){_CLOSING}")
    # Where sentences end with a mark, a line may end within one.
    if (
        _fraction_matching(r"\S\s*[\r\n]\s*\S", texts) < FEW_TEXTS
        and _fraction_matching(_LAST_MARK, texts) < 0.5
    ):
        ends.append(r"[\r\n]")
    return "|".join(ends)


def _fraction_matching(pattern: str, texts: Sequence[str]) -> float:
    sample = texts[:: len(texts) // SAMPLE + 1]
    return sum(bool(regex.search(pattern, text)) for text in sample) / max(len(sample), 1)


class OffsetTokenizer:
    def __init__(self, settings: TokenizerConfig, pattern: str, sentence_end: str | None) -> None:
        """Compile the patterns. With no `sentence_end`, a text is read as one segment."""
        self.settings = settings
        self.pattern = pattern
        self.sentence_end = sentence_end
        breaks = (
            {ENTITY_BOUNDARY: _PARTING_MARK, NEW_SENTENCE: sentence_end} if sentence_end else {}
        )
        self._breaks = {kind: regex.compile(each) for kind, each in breaks.items()}
        self._token = regex.compile(pattern)
        self._ignored = regex.compile(r"\p{Default_Ignorable_Code_Point}")

    def __reduce__(self) -> tuple[Any, ...]:
        return OffsetTokenizer, (self.settings, self.pattern, self.sentence_end)

    def __call__(self, text: str) -> list[str]:
        return self.tokenize_batch([text]).tolist()[0]

    def tokenize_batch(self, texts: Sequence[str]) -> TokenizedTexts:
        """Tokenize each text, and record each token's offsets and original case."""
        offsets = array("i")

        def tokenize(text: str) -> list[str]:
            matches = list(self._token.finditer(text, concurrent=False))
            for match, kind in zip(matches, self._breaks_before(matches, text), strict=True):
                offsets.extend((*match.span(), kind))
            return [match[0] for match in matches]

        raw = from_token_lists(map(tokenize, texts))
        cased = raw.map_tokens(self._normalize)
        token_offsets = Ragged(
            np.asarray(offsets, np.int32).reshape(-1, 3), raw.token_indices.lengths
        )
        tokens = cased.map_tokens(_lowered) if self.settings.lowercase else cased
        return replace(tokens, alignment=TokenAlignment(token_offsets, cased))

    def _breaks_before(self, tokens: list[Any], text: str) -> list[int]:
        """Return, for each token, the kind of entity or sentence boundary before it, or 0."""
        kinds = [0] * len(tokens)
        for kind, pattern in self._breaks.items():
            for match in pattern.finditer(text, concurrent=False):
                after = bisect_left(tokens, match.end(), key=lambda token: token.start())
                if not 0 < after < len(tokens):
                    continue
                was_skipped = tokens[after - 1].end() <= match.start()
                if was_skipped or (kind == NEW_SENTENCE and tokens[after - 1].end() <= match.end()):
                    kinds[after] = kind
        return kinds

    def _normalize(self, token: str) -> str:
        token = token[:MAX_TOKEN_LENGTH]
        if self.settings.strip_html:
            token = html.unescape(token)
        normal = self._ignored.sub("", unicodedata.normalize("NFKC", token)).replace("’", "'")
        return normal.strip() or "\ufffd"


def _lowered(token: str) -> str:
    return token.replace("İ", "i").lower()  # `lower` alone would leave a second dot above the i


class WindowFeaturizer(Featurizer):
    """A featurizer that reads all of a long text, in windows."""

    tokenizer: OffsetTokenizer

    def truncated_lengths(self, tokens: TokenizedTexts) -> np.ndarray:
        return tokens.token_indices.lengths

    def to_ids(self, tokens: TokenizedTexts) -> ModelInputs:
        if not tokens.alignment:  # they are words of the vocabulary, and not a text
            return super().to_ids(tokens)
        windows = Windows.by_sentence(tokens.offsets, self.max_length)
        seen = tokens.map_positions(lambda ragged: windows.gather(ragged.values))
        ids = self.vocabulary.lookup(tokens.unique_tokens)
        return ModelInputs(
            self.vocabulary, self.features, seen, tokens, ids, np.zeros(len(tokens), int), windows
        )

    def tokenizer_config(self) -> dict[str, Any]:
        return {
            "located_tokens": self.tokenizer.pattern,
            "sentence_end": self.tokenizer.sentence_end,
        }

    @staticmethod
    def load_tokenizer(
        document: dict[str, Any], settings: TokenizerConfig, read: FileReader
    ) -> TokenizerProtocol:
        return OffsetTokenizer(settings, document["located_tokens"], document["sentence_end"])
