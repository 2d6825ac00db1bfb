"""Converts spans to a BIO tag for each token, and back.

Tag 0 is outside any span. A span of type number n opens with tag 2n + 1, and continues with 2n + 2.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from rnn_cli.data.spans import Spans
from rnn_cli.text.ragged import Ragged

FORBIDDEN = -10_000.0


class TagSpans(NamedTuple):
    """The first position, last position and type of each span."""

    firsts: np.ndarray  # among all positions
    lasts: np.ndarray
    types: np.ndarray


def tag_names(types: Sequence[str]) -> list[str]:
    return ["O", *(f"{prefix}-{name}" for name in types for prefix in "BI")]


def inside_tags(tags: np.ndarray) -> np.ndarray:
    """Return the I tag that continues each tag's span, or 0 for O."""
    return tags + tags % 2


def mask_transitions(transitions: np.ndarray) -> np.ndarray:
    """Forbid each transition to an I tag from a tag of another type."""
    return np.where(_is_forbidden(len(transitions)), np.float32(FORBIDDEN), transitions)


@cache
def _is_forbidden(count: int) -> np.ndarray:
    tags = np.arange(count)
    return (tags > 0) & (tags % 2 == 0) & (tags != inside_tags(tags)[:, None])


def spans_to_tags(
    spans: Sequence[Spans], offsets: Ragged, types: Sequence[str]
) -> tuple[np.ndarray, int]:
    """Return each position's BIO tag, and how many spans do not align with token boundaries.

    A token that is partly in a span counts as in it.
    """
    type_ids = {name: number for number, name in enumerate(types)}
    tags = np.zeros(len(offsets.values), np.int64)
    inexpressible = 0
    for row, text_spans, token_offsets in zip(
        offsets.starts.tolist(), spans, offsets.arrays(), strict=True
    ):
        for start, end, label in text_spans:
            first = int(token_offsets[:, 1].searchsorted(start, "right"))
            stop = int(token_offsets[:, 0].searchsorted(end))
            if first >= stop or (token_offsets[first, 0], token_offsets[stop - 1, 1]) != (
                start,
                end,
            ):
                inexpressible += 1
            if first < stop and label in type_ids:
                tags[row + first : row + stop] = 2 * type_ids[label] + 2
                tags[row + first] = 2 * type_ids[label] + 1
    return tags, inexpressible


def open_spans_at_starts(tags: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Turn an I tag at the start of a window into a B tag."""
    firsts = (np.cumsum(lengths) - lengths)[lengths > 0]
    tags = tags.copy()
    tags[firsts] = np.maximum(inside_tags(tags[firsts]) - 1, 0)
    return tags


def tags_to_spans(tags: np.ndarray) -> TagSpans:
    """Find the spans in a valid BIO sequence."""
    firsts = np.flatnonzero(tags % 2)
    breaks = np.append(np.flatnonzero((tags % 2 == 1) | (tags == 0)), len(tags))
    return TagSpans(firsts, breaks[breaks.searchsorted(firsts, "right")] - 1, tags[firsts] // 2)
