"""Splits texts for a tagger, which must know where in the text each token stands.

Tokens are found in the text as it was given, and only then normalised, so no offset can shift.
"""

from __future__ import annotations

import html
import unicodedata
from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import regex

from rnn_cli.text.ragged import Ragged
from rnn_cli.text.splitter import EMOJI, HTML_TAG, UNSPACED
from rnn_cli.text.tokens import Located, Tokens, collect

if TYPE_CHECKING:
    from rnn_cli.config.schema import TokenizerConfig

MOSTLY_CHINESE = 0.3  # of the characters
SAMPLE = 500  # texts
LONGEST_TOKEN = 200  # of a token's characters, which normalising would take quadratic time for

_IGNORED = r"\s\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cs}"
_LETTER = (
    r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=Complex_Context}"
    rf"{_IGNORED}]]"
)
_ENTITY = r"&(?:#\d{1,7}|#[xX]\p{AHex}{1,6}|[A-Za-z][A-Za-z0-9]{1,30});"
_ACCENTED_ENTITY = r"&[A-Za-z](?:acute|grave|circ|uml|tilde|cedil|ring|slash);"
_NOT = rf"(?i:n['’]t)(?!{_LETTER})"
# Corpora part "it's" and "don't" so, and a name ends before its "'s".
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


def token_pattern(settings: TokenizerConfig, texts: Sequence[str]) -> str:
    """Mostly Chinese texts go character by character, their digits and letters too, as Chinese
    corpora are tagged."""
    sample = "".join(text[:500] for text in texts[:: len(texts) // SAMPLE + 1])
    is_chinese = len(regex.findall(r"\p{Han}", sample)) > MOSTLY_CHINESE * len(sample)
    choices = [EMOJI, _ONE_CHARACTER]
    if not (is_chinese or settings.level == "char"):
        *others, word = _WORDS
        if settings.strip_html:
            word = word.replace("(?:", f"(?:{_ACCENTED_ENTITY}|", 1)
        choices = [*others, word, EMOJI, UNSPACED, _REPEATED_MARK, _ONE_CHARACTER]
    if settings.strip_html:
        skipped = rf"(?:{HTML_TAG}|&nbsp;)(*SKIP)(*FAIL)"
        choices = [skipped, *choices[:-1], _ENTITY, choices[-1]]
    return "(?V1)" + "|".join(choices)


class LocatingSplitter:
    def __init__(self, settings: TokenizerConfig, pattern: str) -> None:
        self.settings = settings
        self.pattern = pattern
        self._token = regex.compile(pattern)
        self._ignored = regex.compile(r"\p{Default_Ignorable_Code_Point}")

    def __reduce__(self) -> tuple[Any, ...]:
        return LocatingSplitter, (self.settings, self.pattern)

    def __call__(self, text: str) -> list[str]:
        return self.all([text]).tolist()[0]

    def all(self, texts: Sequence[str]) -> Tokens:
        offsets = array("i")

        def found_in(text: str) -> list[str]:
            matches = list(self._token.finditer(text, concurrent=False))
            for match in matches:
                offsets.extend(match.span())
            return [match[0] for match in matches]

        raw = collect(map(found_in, texts))
        written = raw.mapped(self._normalised)
        places = Ragged(np.asarray(offsets, np.int32).reshape(-1, 2), raw.entries.lengths)
        tokens = written.mapped(_lowered) if self.settings.lowercase else written
        return replace(tokens, located=Located(places, written))

    def _normalised(self, token: str) -> str:
        token = token[:LONGEST_TOKEN]
        if self.settings.strip_html:
            token = html.unescape(token)
        normal = self._ignored.sub("", unicodedata.normalize("NFKC", token)).replace("’", "'")
        return normal.strip() or "\ufffd"


def _lowered(token: str) -> str:
    return token.replace("İ", "i").lower()  # `lower` alone would leave a second dot above the i
