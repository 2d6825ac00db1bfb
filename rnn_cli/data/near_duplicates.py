"""Find near-duplicate texts, in time linear in their number.

Two texts are near-duplicates if they share most word bigrams. MinHash finds the few
candidate pairs, and only those are compared.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rnn_cli.system.threads import run_in_threads

TEXTS_PER_CHUNK = 2_000
# Of the hashes, for two texts to be worth comparing. Those that are 80% alike fall under it once in
# a thousand times.
MIN_AGREEMENT = 0.64
_TAG_OR_LINK = re.compile(r"#\S|@\S|https?://")
MAX_TAGS = 12


class SimilarityRule(NamedTuple):
    min_jaccard: float
    fold_numbers: bool  # so that copies may differ in a reference number, a date or an amount


def clusters(texts: Sequence[str], rule: SimilarityRule) -> np.ndarray:
    """Return a cluster id for each text. A chain of near-duplicates shares one id."""
    from scipy.sparse import csgraph, csr_array

    texts = list(map(_without_closing_tags, texts))
    pairs = _candidates(texts, rule.fold_numbers)
    pairs = pairs[_similarities(texts, pairs, rule.fold_numbers) >= rule.min_jaccard]
    links = csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), (len(texts), len(texts)))
    return csgraph.connected_components(links, directed=False)[1]


def _without_closing_tags(text: str) -> str:
    """Strip trailing hashtags, mentions and links, in which copies of a short post often differ."""
    last_word = text[-200:].rsplit(None, 1)[-1:]
    if not (last_word and _TAG_OR_LINK.match(last_word[0])):
        return text
    parts = text.rsplit(None, MAX_TAGS)
    while len(parts) > 2 and _TAG_OR_LINK.match(parts[-1]):
        parts.pop()
    return " ".join(parts)


def _candidates(texts: Sequence[str], fold_numbers: bool) -> np.ndarray:
    """Find candidate pairs, (pairs, 2), by MinHash banding. A text meets the next in its band."""
    from rnn_cli.kernels.word_pairs import HASHES, min_hashes, word_pairs

    hashes = np.empty((len(texts), HASHES), np.uint16)
    has_words = np.empty(len(texts), bool)

    def work(chunk: int) -> None:
        part = slice(chunk * TEXTS_PER_CHUNK, (chunk + 1) * TEXTS_PER_CHUNK)
        keys, ends = word_pairs(texts[part], fold_numbers)
        hashes[part] = min_hashes(keys, ends)
        has_words[part] = np.diff(ends, prepend=0) > 0

    run_in_threads(work, -(-len(texts) // TEXTS_PER_CHUNK))
    rows = np.flatnonzero(has_words)
    hashes = hashes[rows]
    # Four hashes make a band. Texts that are 80% alike share one of the 16 all but once in 5,000.
    bands = np.ascontiguousarray(hashes.view(np.uint64).T)
    pair_codes = []
    for band, next_band in zip(bands, np.roll(bands, 1, axis=0), strict=True):
        # By the band and then by the next, so that the most alike are neighbours.
        order = np.argsort(
            _in_32_bits(band) << np.uint64(32) | _in_32_bits(next_band), kind="stable"
        )
        shares_band = band[order[:-1]] == band[order[1:]]
        first = order[:-1][shares_band]
        second = order[1:][shares_band]
        agrees = (hashes[first] == hashes[second]).mean(axis=1) >= MIN_AGREEMENT
        pair_codes.append(
            (np.minimum(first, second) * len(rows) + np.maximum(first, second))[agrees]
        )
    return rows[
        np.column_stack(np.divmod(np.unique(np.concatenate(pair_codes)), max(len(rows), 1)))
    ]


def _in_32_bits(band: np.ndarray) -> np.ndarray:
    return (band ^ band >> np.uint64(32)) & np.uint64(2**32 - 1)


def _similarities(texts: Sequence[str], pairs: np.ndarray, fold_numbers: bool) -> np.ndarray:
    """Return the Jaccard similarity of the word bigrams of each pair of texts."""
    from rnn_cli.kernels.word_pairs import jaccard, word_pairs

    similarities = np.empty(len(pairs))

    def work(chunk: int) -> None:
        part = slice(chunk * TEXTS_PER_CHUNK, (chunk + 1) * TEXTS_PER_CHUNK)
        involved, indices = np.unique(pairs[part], return_inverse=True)
        keys, ends = word_pairs([texts[n] for n in involved], fold_numbers)
        similarities[part] = jaccard(keys, ends, indices.reshape(-1, 2))

    run_in_threads(work, -(-len(pairs) // TEXTS_PER_CHUNK))
    return similarities
