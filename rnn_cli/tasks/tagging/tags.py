"""Spans as a tag for each token, and back.

Tag 0 is outside any span. A span of type number n opens with tag 2n + 1, and goes on with 2n + 2.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from rnn_cli.data.spans import Spans
from rnn_cli.text.ragged import Ragged

FORBIDDEN = -10_000.0


class Runs(NamedTuple):
    """Each is (spans,)."""

    firsts: np.ndarray  # among all positions
    lasts: np.ndarray
    types: np.ndarray


def tag_names(types: Sequence[str]) -> list[str]:
    return ["O", *(f"{prefix}-{name}" for name in types for prefix in "BI")]


def continuing(tags: np.ndarray) -> np.ndarray:
    """The tag that would go on with each one's span; 0 for 0."""
    return tags + tags % 2


def with_forbidden_moves(transitions: np.ndarray) -> np.ndarray:
    """A span goes on only from its own type."""
    return np.where(_is_forbidden(len(transitions)), np.float32(FORBIDDEN), transitions)


@cache
def _is_forbidden(count: int) -> np.ndarray:
    tags = np.arange(count)
    return (tags > 0) & (tags % 2 == 0) & (tags != continuing(tags)[:, None])


def tags_of(
    spans: Sequence[Spans], offsets: Ragged, types: Sequence[str]
) -> tuple[np.ndarray, int]:
    """(positions,). A token that is partly in a span counts as in it.

    Also returns the number of spans whose edges are no token's, which a tagger cannot give.
    """
    numbers = {name: number for number, name in enumerate(types)}
    tags = np.zeros(len(offsets.values), np.int64)
    inexpressible = 0
    for row, own, places in zip(offsets.starts.tolist(), spans, offsets.arrays(), strict=True):
        for start, end, label in own:
            first = int(places[:, 1].searchsorted(start, "right"))
            stop = int(places[:, 0].searchsorted(end))
            if first >= stop or (places[first, 0], places[stop - 1, 1]) != (start, end):
                inexpressible += 1
            if first < stop and label in numbers:
                tags[row + first : row + stop] = 2 * numbers[label] + 2
                tags[row + first] = 2 * numbers[label] + 1
    return tags, inexpressible


def opened(tags: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Where a window begins inside a span, the span opens there."""
    firsts = (np.cumsum(lengths) - lengths)[lengths > 0]
    tags = tags.copy()
    tags[firsts] = np.maximum(continuing(tags[firsts]) - 1, 0)
    return tags


def runs_in(tags: np.ndarray) -> Runs:
    """Of paths without a forbidden move, so that no span runs on into the next text."""
    firsts = np.flatnonzero(tags % 2)
    breaks = np.append(np.flatnonzero((tags % 2 == 1) | (tags == 0)), len(tags))
    return Runs(firsts, breaks[breaks.searchsorted(firsts, "right")] - 1, tags[firsts] // 2)
