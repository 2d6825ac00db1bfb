"""The one test of whether some texts are Chinese."""

from collections.abc import Sequence

import regex

SAMPLE = 1_000  # texts
MIN_CHINESE = 0.3  # of the letters
MAX_KANA = 0.05  # or they are Japanese


def is_chinese(texts: Sequence[str], or_japanese: bool = True) -> bool:
    """Return whether a sample of the texts is largely in Han characters."""
    sample = "".join(text[:500] for text in texts[:: len(texts) // SAMPLE + 1])
    letters = max(sum(map(str.isalpha, sample)), 1)
    han = len(regex.findall(r"\p{Han}", sample))
    kana = len(regex.findall(r"[\p{Hiragana}\p{Katakana}]", sample))
    return han >= MIN_CHINESE * letters and (or_japanese or kana <= MAX_KANA * letters)
