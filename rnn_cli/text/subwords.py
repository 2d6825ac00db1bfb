"""Character n-grams of a word, which give typos and unseen words a vector."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

SUBWORDS_PER_WORD = 24  # all 3- to 5-grams of a nine-letter word
MAX_SUBWORDS = 30_000
LONGEST_WORD = 64


@dataclass(frozen=True)
class Subwords:
    sizes: tuple[int, int]
    ids: dict[str, int]  # from 1; 0 fills a word's unused slots

    @classmethod
    def fit(cls, sizes: tuple[int, int], words: list[str]) -> "Subwords":
        """Keep the n-grams that the most distinct words share."""
        counts = Counter(ngram for word in words for ngram in _ngrams(word, sizes))
        kept = counts.most_common(MAX_SUBWORDS)
        return cls(sizes, {ngram: number for number, (ngram, _) in enumerate(kept, 1)})

    def look_up(self, lexicon: list[str]) -> np.ndarray:
        """(entries, SUBWORDS_PER_WORD)"""
        table = np.zeros((len(lexicon), SUBWORDS_PER_WORD), np.int32)
        for row, word in zip(table[1:], lexicon[1:], strict=True):
            known = filter(None, map(self.ids.get, _ngrams(word, self.sizes)))
            ids = list(islice(known, SUBWORDS_PER_WORD))
            row[: len(ids)] = ids
        return table


def _ngrams(word: str, sizes: tuple[int, int]) -> Iterator[str]:
    marked = f"<{word[:LONGEST_WORD]}>"
    for size in range(sizes[0], min(sizes[1], len(marked) - 1) + 1):  # never the whole word
        for start in range(len(marked) - size + 1):
            yield marked[start : start + size]
