"""Predicted spans against true ones. A span is right only with its type and both its edges."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex

from rnn_cli.data.examples import Examples
from rnn_cli.data.labels import natural_sorted
from rnn_cli.data.spans import Span, Spans
from rnn_cli.tasks import scores
from rnn_cli.tasks.scores import Metrics

MISTAKE_KINDS = ("missed", "spurious", "wrong_type", "wrong_edge")
_han = regex.compile(r"\p{Han}")


class SpanMismatch(NamedTuple):
    kind: str
    true: Span | None
    predicted: Span | None


def span_counts(true: Sequence[Spans], predicted: Sequence[Spans]) -> np.ndarray:
    """Return (texts, [correct spans, true spans, predicted spans])."""
    counts = [(len({*t} & {*p}), len(t), len(p)) for t, p in zip(true, predicted, strict=True)]
    return np.array(counts).reshape(-1, 3)


def f1_from_counts(counts: np.ndarray) -> float:
    right, true, predicted = counts.sum(axis=0)
    return float(2 * right / max(true + predicted, 1))


def span_scores(rows: Examples, predicted: Sequence[Spans]) -> Metrics:
    """Compute span precision, recall and F1, token accuracy, and the kinds of mistake."""
    texts = rows.texts
    true = rows.target.spans
    counts = span_counts(true, predicted)
    correct, num_true, num_predicted = counts.sum(axis=0).tolist()
    pairs = list(zip(true, predicted, strict=True))
    by_type = [
        Counter(span.label for t, p in pairs for span in {*t} & {*p}),
        Counter(span.label for spans in true for span in spans),
        Counter(span.label for spans in predicted for span in spans),
    ]
    types = natural_sorted([*by_type[1], *by_type[2]])
    columns = (np.array([count[name] for name in types], int) for count in by_type)
    kinds = Counter(mistake.kind for pair in pairs for mistake in find_mismatches(*pair))
    tokens = np.sum(
        [_count_correct_tokens(text, *pair) for text, pair in zip(texts, pairs, strict=True)],
        axis=0,
    )
    return {
        "examples": len(texts),
        "spans": num_true,
        "span_f1": f1_from_counts(counts),
        "span_f1_interval": scores.bootstrap_interval(f1_from_counts, counts, rows.split_groups),
        "span_precision": correct / max(num_predicted, 1),
        "span_recall": correct / max(num_true, 1),
        "token_accuracy": float(tokens[0] / max(tokens[1], 1)),
        "per_entity": dict(zip(types, scores.per_class(*columns), strict=True)),
        "span_mistakes": {kind: kinds[kind] for kind in MISTAKE_KINDS},
    }


def find_mismatches(true: Spans, predicted: Spans) -> Iterator[SpanMismatch]:
    """Yield each true span that was not found exactly, and each spurious predicted one."""
    for span in true:
        touching = [other for other in predicted if _overlap(span, other)]
        if not touching:
            yield SpanMismatch("missed", span, None)
        elif span != touching[0]:
            kind = "wrong_type" if span[:2] == touching[0][:2] else "wrong_edge"
            yield SpanMismatch(kind, span, touching[0])
    for span in predicted:
        if not any(_overlap(span, other) for other in true):
            yield SpanMismatch("spurious", None, span)


def _overlap(first: Span, second: Span) -> bool:
    return first.start < second.end and second.start < first.end


def _count_correct_tokens(text: str, true: Spans, predicted: Spans) -> tuple[int, int]:
    """Count the correctly tagged tokens, and all tokens.

    These are a column file's, not the model's: what stands between spaces, or in Chinese each
    character. Each has the BIO tag of its first character.
    """
    starts = {
        match.start() for match in regex.finditer(r"\S" if _han.search(text) else r"\S+", text)
    }
    starts |= {span.start for span in true}

    def tags(spans: Spans) -> dict[int, Any]:
        return {
            index: (index == s.start, s.label) for s in spans for index in range(s.start, s.end)
        }

    true_tags = tags(true)
    predicted_tags = tags(predicted)
    return sum(true_tags.get(index) == predicted_tags.get(index) for index in starts), len(starts)
