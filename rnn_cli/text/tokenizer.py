"""The rule-based tokenizer, for words, characters and their n-grams."""

from __future__ import annotations

import html
import string
import unicodedata
from collections.abc import Sequence
from functools import partial, reduce
from itertools import groupby
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import regex

from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenizedTexts, from_token_lists

if TYPE_CHECKING:
    from rnn_cli.config.schema import TokenizerConfig

MIN_CHARACTERS_FOR_ARROW = 1_000_000  # characters
TEXTS_PER_CHUNK = 30_000  # the work takes many times the memory of its result

HTML_TAG = r"</?[A-Za-z][^<>]*>|<!--[^<>]*-->"
_PICTURE = r"\p{Extended_Pictographic}"
_TAGS = r"\U000e0020-\U000e007f"
_ONE_EMOJI = rf"{_PICTURE}[\ufe0f\p{{Emoji_Modifier}}{_TAGS}]*"
EMOJI = rf"\p{{Regional_Indicator}}{{2}}|[#*]\ufe0f?\u20e3|{_ONE_EMOJI}(?:\u200d{_ONE_EMOJI})*"
# Joiners and tags stay only where they hold an emoji together.
INVISIBLE = (
    rf"(?V1)[\p{{Default_Ignorable_Code_Point}}--[\u200d{_TAGS}]]"
    rf"|\u200d(?:(?!{_PICTURE})|(?<![{_PICTURE}\p{{Emoji_Modifier}}]\ufe0f?.))"
    rf"|[{_TAGS}](?<!\U0001f3f4[{_TAGS}]{{1,8}})"
)
# Thai, Lao, Khmer and Burmese go by a letter with its vowels and marks. A run of katakana is
# mostly one word, and hiragana go one by one. The recurrence and the evidence join them.
_SOUTH_EAST = r"\p{Line_Break=Complex_Context}"
UNSPACED = (
    rf"[เ-ไເ-ໄ]?{_SOUTH_EAST}(?:[\u17d2\u1039]{_SOUTH_EAST}|[\p{{M}}ะาๅະາ])*"
    r"|[\p{Katakana}ー]+|\p{Hiragana}"
)
# As in the classic Keras Tokenizer, an apostrophe belongs to its word.
WORD = (
    rf"(?:[^\W_\p{{Han}}\p{{Pc}}{_SOUTH_EAST}\p{{Hiragana}}\p{{Katakana}}ー]"
    r"|[\p{N}--\p{Han}]|')+"
)
CHINESE = {"words": r"\p{Han}+", "characters": r"\p{Han}"}
# Emoji and currency signs carry meaning, so they stay when punctuation goes.
MARK = {"drop": r"[\p{S}--\p{ASCII}]", "keep": r"[\p{S}\p{P}]"}

_han = regex.compile(r"\p{Han}")
# Past these lengths, normalising takes quadratic time and `int` refuses. No real text is changed.
_endless_marks = regex.compile(r"([\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]+")
_endless_number = regex.compile(r"&#0*(\d{1,8})\d*")


class Patterns(NamedTuple):
    """The rules, for the `regex` package. A run saves its own, so today's can change."""

    token: str  # a match is a word, or at character level a character that is kept
    html_tag: str = HTML_TAG
    invisible: str = INVISIBLE
    dotted_i: str = "İ"  # becomes a plain i, where `lower` would leave a second dot above it

    @classmethod
    def current(cls, settings: TokenizerConfig) -> Patterns:
        """Return today's patterns for these settings."""
        chinese = CHINESE[settings.chinese]
        mark = MARK[settings.punctuation]
        character = rf"[\p{{L}}\p{{M}}\p{{N}}' ]|{mark}"
        word = rf"{WORD}|{chinese}|{EMOJI}|{UNSPACED}|{mark}"
        return cls("(?V1)" + (word if settings.level == "word" else f"{EMOJI}|{character}"))


class RegexTokenizer:
    def __init__(self, settings: TokenizerConfig, patterns: Patterns | None = None) -> None:
        """Compile the given patterns, or else today's."""
        self.settings = settings
        self.patterns = patterns or Patterns.current(settings)
        token, html_tag, invisible, dotted_i = map(regex.compile, self.patterns)
        # Else each gives up the GIL at every match, and waits for it while TensorFlow is imported.
        self._find = partial(token.findall, concurrent=False)
        self._blank_tags = partial(html_tag.sub, " ", concurrent=False)
        self._without_invisible = partial(invisible.sub, "", concurrent=False)
        self._with_plain_i = partial(dotted_i.sub, "i", concurrent=False)
        # The short cut through ASCII text is known to give what these rules give, and no others.
        self._has_short_cut = self.patterns.token == Patterns.current(settings).token
        keep = settings.punctuation == "keep"
        self._ascii_spacing = dict.fromkeys((*range(32), 127), " ") | {
            ord(mark): f" {mark} " if keep else " " for mark in string.punctuation if mark != "'"
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return RegexTokenizer, (self.settings, self.patterns)

    def __call__(self, text: str) -> list[str]:
        return self._tokenize_stripped(self._strip_tags(text))

    def tokenize_batch(self, texts: Sequence[str]) -> TokenizedTexts:
        """Tokenize each text. The unique tokens are in order of first appearance."""
        settings = self.settings
        by_word = settings.level == "word" and settings.ngram_range == (1, 1)
        known_rules = self.patterns == Patterns.current(settings)
        is_large = len(texts) > 1 and sum(map(len, texts)) >= MIN_CHARACTERS_FOR_ARROW
        if not (by_word and known_rules and is_large):
            return from_token_lists(map(self, texts))
        starts = range(0, len(texts), TEXTS_PER_CHUNK)
        return reduce(
            add,
            (
                self._tokenize_by_segments(texts[index : index + TEXTS_PER_CHUNK])
                for index in starts
            ),
        )

    def _tokenize_by_segments(self, texts: Sequence[str]) -> TokenizedTexts:
        """Tokenize many texts quickly, by tokenizing each distinct space-separated segment once."""
        from rnn_cli.text.whitespace_split import split_at_spaces

        segments, parts = split_at_spaces(texts, self._strip_tags)
        tokens = from_token_lists(map(self._tokenize_segment, segments))
        values = []
        lengths = []
        for segment_ids in parts:
            token_indices = tokens.token_indices.take(segment_ids.values)
            values.append(token_indices.values)
            lengths.append(Ragged(token_indices.lengths, segment_ids.lengths).sums())
        return TokenizedTexts(
            tokens.unique_tokens, Ragged(np.concatenate(values), np.concatenate(lengths))
        )

    def _tokenize_segment(self, segment_text: str) -> list[str]:
        """Tokenize a segment between two spaces, with a fast path for a plain ASCII word."""
        if segment_text.isascii():
            plain = segment_text.lower() if self.settings.lowercase else segment_text
            if plain.isalnum():
                return [plain]
            if plain[:-1].isalnum() and plain[-1] in ".,;:!?)":
                keeps_marks = self.settings.punctuation == "keep"
                return [plain[:-1], plain[-1]] if keeps_marks else [plain[:-1]]
        return self._tokenize_stripped(segment_text)

    def _strip_tags(self, text: str) -> str:
        return self._blank_tags(text) if self.settings.strip_html else text

    def _tokenize_stripped(self, text: str) -> list[str]:
        text = self._normalize(text)
        if self.settings.level == "char":
            return self._ngrams(self._find(" ".join(text.split())), "")
        return self._ngrams(self._find_words(text), " ")

    def _normalize(self, text: str) -> str:
        """Resolve HTML entities, apply NFKC, drop invisible characters and lower-case."""
        if self.settings.strip_html and "&" in text:
            text = html.unescape(_endless_number.sub(r"&#\1", text))
        if not text.isascii():
            text = _endless_marks.sub(r"\1", text, concurrent=False)
            text = self._without_invisible(unicodedata.normalize("NFKC", text)).replace("’", "'")
            if self.settings.lowercase:
                text = self._with_plain_i(text)
        return text.lower() if self.settings.lowercase else text

    def _find_words(self, text: str) -> list[str]:
        """Split a normalized text into words, segmenting Chinese if the settings ask for it."""
        if not self._has_short_cut:
            words = self._find(text)
        elif text.isascii():  # the same words as the pattern finds, several times faster
            return text.translate(self._ascii_spacing).split()
        else:
            words = []
            for is_ascii, parts in groupby(text.split(" "), str.isascii):  # "é" slows only its word
                words += (self._find_words if is_ascii else self._find)(" ".join(parts))
        if self.settings.chinese == "words" and _han.search(text):
            return [word for run in words for word in segment(run)]
        return words

    def _ngrams(self, units: list[str], joiner: str) -> list[str]:
        """Return the n-grams in reading order, the shorter first at each position."""
        shortest, longest = self.settings.ngram_range
        if longest == 1:
            return units
        return [
            joiner.join(units[start : start + size])
            for start in range(len(units))
            for size in range(shortest, min(longest, len(units) - start) + 1)
        ]


def segment(run: str) -> list[str]:
    """Segment a run of Chinese characters into words. Anything else is one word."""
    if len(run) == 1 or not _han.match(run):
        return [run]
    import rjieba  # loads its dictionary, which English text should not wait for

    return rjieba.cut(run)
