"""Which words made a prediction: how far its log-odds fall when each is taken out of the text.

The words come from the original text and every variant is tokenized again, so this needs only
forward passes and holds for any tokenizer, feature and architecture.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, compress, pairwise
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import regex

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.data.schema import PAIR, TEXT
from rnn_cli.features.columns import TabularFeatures
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.text.ragged import head_length
from rnn_cli.text.tokenizer import CHINESE, EMOJI, HTML_TAG, MARK, UNSPACED, WORD, segment

Scorer = Callable[[list[str]], np.ndarray]  # such as one class's log-odds, for each text
WordOffsets = tuple[int, int]
BUDGET = 500_000  # token positions that one explanation may run through the model
MIN_VARIANTS = 16


class Explanation(NamedTuple):
    words: list[dict[str, Any]]  # each with its weight, which is 0 where the model cut the text
    read: WordOffsets  # from the first character that the model read to the last
    ignored: list[
        WordOffsets
    ]  # inside it: markup, words that give the model no token, and any `cut`
    cut: WordOffsets | None  # the middle of a long text, where both ends are kept


def explain_row(
    row: dict[str, Any],
    featurizer: Featurizer,
    score: Callable[[str, list[Any]], np.ndarray],
    budget: int,
) -> dict[str, Any]:
    """Explain one row's text, pair and columns, as the keys that `--explain` adds.

    `score` scores the row with other values of one of its inputs.
    """
    if PAIR in row:  # each variant of one text is read with the whole of the other
        budget //= 4
    words, read, ignored, cut = explain_text(row[TEXT], featurizer, partial(score, TEXT), budget)
    keys: dict[str, Any] = {"explanation": words, "read": read, "ignored": ignored}
    if cut:
        keys["cut"] = cut
    if PAIR in row:
        second = explain_text(row[PAIR], featurizer, partial(score, PAIR), budget)
        keys |= {"pair_explanation": second.words, "pair_read": second.read}
        keys |= {"pair_ignored": second.ignored} | ({"pair_cut": second.cut} if second.cut else {})
    if columns := featurizer.get_feature(TabularFeatures):
        keys["column_explanation"] = []
        for encoding in columns.encodings:
            cell = row[encoding.key]
            # A blank would not do for comparison, since it may say something itself.
            actual, *typical = score(encoding.key, [cell, *encoding.typical_cells]).tolist()
            weight = round(actual - fmean(typical), 5) if encoding.can_use(cell) else 0.0
            keys["column_explanation"].append(
                {"column": encoding.key, "value": cell.written, "weight": weight}
            )
    return keys


def explain_text(text: str, featurizer: Featurizer, score: Scorer, budget: int) -> Explanation:
    """Weigh each word by how far the score falls without it, and find what was not read."""
    words = _word_spans(text, featurizer.settings)
    weights = np.zeros(len(words))
    cut = _truncated_range(featurizer, text, words)
    ignored = [
        tag.span() for tag in regex.finditer(HTML_TAG, text) if featurizer.settings.strip_html
    ]
    seen = [n for n, (left, right) in enumerate(words) if right <= cut[0] or left >= cut[1]]
    if seen:
        gap = " " if 0 < cut[0] < cut[1] < len(text) else ""
        shift = cut[1] - cut[0] - len(gap)
        spans = [words[n] for n in seen]
        moved = [(a - shift, b - shift) if a >= cut[1] else (a, b) for a, b in spans]
        budget //= 1 + sum(feature.cost for feature in featurizer.features)
        weights[seen] = _occlusion_weights(
            text[: cut[0]] + gap + text[cut[1] :], moved, featurizer, score, budget
        )
        if featurizer.settings.ngram_range[0] == 1:  # else no word gives a token by itself
            counts = featurizer.token_counts([text[slice(*span)] for span in spans])
            ignored += compress(spans, counts == 0)
    weighed = [
        {"token": text[left:right], "weight": round(weight, 5), "start": left, "end": right}
        for (left, right), weight in zip(words, weights.tolist(), strict=True)
    ]
    ignored = [span for span in ignored if span[1] <= cut[0] or span[0] >= cut[1]]
    if cut[0] == 0:
        return Explanation(weighed, (cut[1], len(text)), sorted(ignored), None)
    if cut[1] == len(text):
        return Explanation(weighed, (0, cut[0]), sorted(ignored), None)
    return Explanation(weighed, (0, len(text)), sorted([*ignored, cut]), cut)


def weighted_segments(
    text: str, explanation: Sequence[dict[str, Any]], strong_weight: float
) -> list[tuple[str, float]]:
    """Split the text into segments, each with its weight as a fraction of a strong one."""
    strongest = max([strong_weight, *(abs(word["weight"]) for word in explanation)])
    parts = []
    done = 0
    for word in explanation:
        parts += [(text[done : word["start"]], 0.0), (word["token"], word["weight"] / strongest)]
        done = word["end"]
    return [part for part in (*parts, (text[done:], 0.0)) if part[0]]


def _word_spans(text: str, settings: TokenizerConfig) -> list[WordOffsets]:
    """Return the offsets of each word in the original text."""
    markup = rf"(?:{HTML_TAG}|&#?\w+;)(*SKIP)(*FAIL)|" if settings.strip_html else ""
    word = rf"(?V1){markup}{WORD}(?:’{WORD})*|{CHINESE['words']}|{EMOJI}|{UNSPACED}"
    word += f"|{MARK[settings.punctuation]}"
    return [
        span
        for match in regex.finditer(word, text)
        for span in pairwise(accumulate(map(len, segment(match[0])), initial=match.start()))
    ]


def _truncated_range(featurizer: Featurizer, text: str, words: list[WordOffsets]) -> WordOffsets:
    """Return the range of characters that truncation removes, or (0, 0) for none."""
    if not words or featurizer.token_counts([text])[0] < featurizer.max_length:
        return 0, 0
    before = head_length(featurizer.max_length, featurizer.settings.truncating)
    after = featurizer.max_length - before

    def words_that_give(tokens: int, part: Callable[[int], str]) -> int:
        """Return the fewest words from one end that give so many tokens."""

        def is_enough(count: int) -> bool:
            return featurizer.token_counts([part(count)])[0] >= tokens

        enough = min(tokens, len(words))
        while enough < len(words) and not is_enough(enough):
            enough = min(2 * enough, len(words))
        return bisect_left(range(enough), True, lo=1, key=is_enough)

    start = 0
    end = len(text)
    if before:
        start = words[words_that_give(before, lambda count: text[: words[count - 1][1]]) - 1][1]
    if after:
        end = words[-words_that_give(after, lambda count: text[words[-count][0] :])][0]
    return (start, end) if text[start:end].strip() else (0, 0)


def _occlusion_weights(
    text: str, words: list[WordOffsets], featurizer: Featurizer, score: Scorer, budget: int
) -> np.ndarray:
    """Weigh words by leaving each out. Over budget, leave out phrases, then their best words."""
    gap = "" if featurizer.settings.level == "char" else " "

    def score_drops(spans: list[WordOffsets]) -> np.ndarray:
        variants = [text, *(text[:left] + gap + text[right:] for left, right in spans)]
        whole, *without = score(variants)
        return whole - np.array(without)

    length = max(len(featurizer.tokenizer(text)), 1)
    affordable = max(budget // length, MIN_VARIANTS)
    if len(words) <= affordable:
        return score_drops(words)
    phrases = np.array_split(np.arange(len(words)), affordable // 2)
    sizes = np.array([len(phrase) for phrase in phrases])
    by_phrase = score_drops([(words[phrase[0]][0], words[phrase[-1]][1]) for phrase in phrases])
    weights = np.repeat(by_phrase / sizes, sizes)
    strongest = np.argsort(-np.abs(by_phrase))[: affordable // 2 // sizes.max()]
    singled = [word for phrase in strongest for word in phrases[phrase]]
    weights[singled] = score_drops([words[word] for word in singled])
    return weights
