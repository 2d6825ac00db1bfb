"""A tagger's quick baseline, as in CoNLL-2003: find the spans that training had."""

from collections import Counter, defaultdict

import regex

from rnn_cli.data.examples import Examples
from rnn_cli.data.spans import Span, Spans
from rnn_cli.tasks.scores import Metrics
from rnn_cli.tasks.tagging.scores import f1_from_counts, span_counts

WORD = regex.compile(r"(?V1)[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}]]+|\S")
MAX_WORDS = 12  # in a span
MIN_PRECISION = 0.5  # of a phrase on the training texts

Gazetteer = dict[str, str]  # from a phrase to its type


def gazetteer_scores(train: Examples, test: Examples) -> Metrics:
    """Score looking up each training span, with its commonest type."""
    types: dict[str, Counter[str]] = defaultdict(Counter)
    for text, spans in zip(train.texts, train.target.spans, strict=True):
        for span in spans:
            types[text[span.start : span.end]][span.label] += 1
    gazetteer = {phrase: counts.most_common(1)[0][0] for phrase, counts in types.items()}
    # A phrase such as "May" is mostly no entity.
    matches = Counter(
        text[span.start : span.end]
        for text, spans in zip(train.texts, _find_spans(train.texts, gazetteer), strict=True)
        for span in spans
    )
    gazetteer = {
        phrase: label
        for phrase, label in gazetteer.items()
        if types[phrase].total() >= MIN_PRECISION * matches[phrase]
    }
    counts = span_counts(test.target.spans, _find_spans(test.texts, gazetteer))
    return {"model": "Gazetteer", "train": len(train), "span_f1": f1_from_counts(counts)}


def _find_spans(texts: list[str], gazetteer: Gazetteer) -> list[Spans]:
    """Find the longest phrases in each text, from left to right."""
    first_words = {match[0] for match in map(WORD.match, gazetteer) if match}

    def spans_in(text: str) -> Spans:
        words = list(WORD.finditer(text))
        spans: list[Span] = []
        for index, word in enumerate(words):
            start = word.start()
            if word[0] not in first_words or (spans and start < spans[-1].end):
                continue
            ends = (last.end() for last in reversed(words[index : index + MAX_WORDS]))
            if end := next((end for end in ends if text[start:end] in gazetteer), None):
                spans.append(Span(start, end, gazetteer[text[start:end]]))
        return tuple(spans)

    return list(map(spans_in, texts))
