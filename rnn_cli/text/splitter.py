"""One text into its tokens."""

import html
import re
import string
import unicodedata
from itertools import groupby

import regex

from rnn_cli.config.schema import TokenizerConfig

HTML_TAG = r"</?[A-Za-z][^<>]*>|<!--[^<>]*-->"
INVISIBLE = r"\p{Default_Ignorable_Code_Point}"
# As in the classic Keras Tokenizer, an apostrophe belongs to its word.
WORD = r"(?:[^\W_\p{Han}\p{Pc}]|[\p{N}--\p{Han}]|')+"
CHINESE = {"words": r"\p{Han}+", "characters": r"\p{Han}"}
# Emoji and currency signs carry meaning, so they stay when punctuation goes.
MARK = {"drop": r"[\p{S}--\p{ASCII}]", "keep": r"[\p{S}\p{P}]"}

_html_tag = re.compile(HTML_TAG)
_invisible = regex.compile(INVISIBLE)
_han = regex.compile(r"\p{Han}")


class Splitter:
    def __init__(self, settings: TokenizerConfig) -> None:
        self.settings = settings
        chinese, mark = CHINESE[settings.chinese], MARK[settings.punctuation]
        # A match is a word, or at character level a character that is kept.
        self.pattern = (
            rf"(?V1){WORD}|{chinese}|{mark}"
            if settings.level == "word"
            else rf"(?V1)[\p{{L}}\p{{M}}\p{{N}}' ]|{mark}"
        )
        self._find = regex.compile(self.pattern).findall
        keep = settings.punctuation == "keep"
        self._ascii_spacing = dict.fromkeys((*range(32), 127), " ") | {
            ord(mark): f" {mark} " if keep else " " for mark in string.punctuation if mark != "'"
        }

    def __call__(self, text: str) -> list[str]:
        text = self._normalise(text)
        if self.settings.level == "char":
            return self._ngrams(self._find(" ".join(text.split())), "")
        return self._ngrams(self._words(text), " ")

    def _normalise(self, text: str) -> str:
        if self.settings.strip_html:
            text = html.unescape(_html_tag.sub(" ", text))
        if not text.isascii():
            text = _invisible.sub("", unicodedata.normalize("NFKC", text)).replace("’", "'")
        return text.lower() if self.settings.lowercase else text

    def _words(self, text: str) -> list[str]:
        if text.isascii():  # the same words as the pattern finds, several times faster
            return text.translate(self._ascii_spacing).split()
        words: list[str] = []
        for is_ascii, parts in groupby(text.split(" "), str.isascii):  # one "é" slows only its word
            words += (self._words if is_ascii else self._find)(" ".join(parts))
        if self.settings.chinese == "words" and _han.search(text):
            return [word for run in words for word in segment(run)]
        return words

    def _ngrams(self, units: list[str], joiner: str) -> list[str]:
        """In reading order, the shorter first at each position."""
        shortest, longest = self.settings.ngram_range
        if longest == 1:
            return units
        return [
            joiner.join(units[start : start + size])
            for start in range(len(units))
            for size in range(shortest, min(longest, len(units) - start) + 1)
        ]


def segment(run: str) -> list[str]:
    """The words in a run of Chinese characters. Anything else is one word."""
    if len(run) == 1 or not _han.match(run):
        return [run]
    import rjieba  # loads its dictionary, which English text should not wait for

    return rjieba.cut(run)
