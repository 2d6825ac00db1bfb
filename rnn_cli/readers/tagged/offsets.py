"""Infer the unit of a file's span offsets, from how well its spans fit their texts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import get_args

import numpy as np
import regex

from rnn_cli.config.schema import Offsets
from rnn_cli.data.spans import Span, Spans
from rnn_cli.errors import DataSettingsError, Suggestion, shorten
from rnn_cli.readers.tagged.cells import BadSpanError, WrittenSpan, normalize_spans

OFFSET_CONVENTIONS: tuple[str, ...] = get_args(Offsets)
SAMPLE = 3_000  # rows
MIN_FITTING = 0.9  # of the spans. Annotators do mark parts of words
MIN_LEAD = 0.1  # of the spans that two ways read differently
SHOWN_CONTEXT = 12

# How well a span lies in its text.
MISFIT = 0
UNUSUAL = 1  # with a space or a mark at its edge
NEAT = 2

# Of the scripts that have spaces between their words.
_two_letters = regex.compile(
    r"(?V1)[[\p{L}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Line_Break=SA}]]{2}"
)


@dataclass(frozen=True)
class WrittenRow:
    number: int
    text: str
    spans: list[WrittenSpan]
    token_ranges: list[tuple[int, int]] | None = None  # character ranges, if the file lists them

    def locate(self, span: WrittenSpan, convention: str) -> Span | None:
        """Convert a span's offsets to code points, or return None if it lies outside the text."""
        unit, _, inclusive = convention.partition("_")
        end = span.end + 1 if inclusive else span.end
        if not 0 <= span.start < end:
            return None
        if unit == "tokens":
            if end > len(self._tokens):
                return None
            return Span(self._tokens[span.start][0], self._tokens[end - 1][1], span.label)
        if unit == "utf16" and self._by_utf16:
            first, stop = map(self._by_utf16.get, (span.start, end))
            return None if first is None or stop is None else Span(first, stop, span.label)
        return Span(span.start, end, span.label) if end <= len(self.text) else None

    def fit(self, span: WrittenSpan, convention: str) -> int:
        """Grade how well a span lies on word boundaries: MISFIT, UNUSUAL or NEAT."""
        if not (placed := self.locate(span, convention)):
            return MISFIT
        inside = self.text[placed.start : placed.end]
        if span.quoted is not None:
            return (
                NEAT if inside == span.quoted else UNUSUAL if _is_quoted(inside, span) else MISFIT
            )
        start = placed.start + len(inside) - len(inside.lstrip())
        edges = (start, start + len(inside.strip()))
        if not inside.strip() or any(
            index and _two_letters.match(self.text, index - 1) for index in edges
        ):
            return MISFIT
        return NEAT if inside[0].isalnum() and inside[-1].isalnum() else UNUSUAL

    def cuts_a_name(self, span: WrittenSpan) -> bool:
        """Return whether a token span ends between two capitalized words, as "Ann" in "Ann Lee"."""
        words = [self.text[slice(*index)] for index in self._tokens[span.end - 1 : span.end + 1]]
        return len(words) == 2 and all(map(str.istitle, words))

    def read(self, convention: str) -> Spans:
        """Return the row's spans in code points. Raise if one misses the text or its own quote."""
        spans = []
        for span in self.spans:
            offsets = f"offsets {span.start} to {span.end}"
            if not (placed := self.locate(span, convention)):
                raise BadSpanError(
                    f"{offsets} do not lie in its text of {len(self.text):,} characters"
                )
            inside = self.text[placed.start : placed.end]
            if span.quoted is not None and not _is_quoted(inside, span):
                raise BadSpanError(
                    f"{offsets} hold {shorten(inside, 30)!r}, not {shorten(span.quoted, 30)!r}"
                )
            spans.append(placed)
        return normalize_spans(self.text, spans)

    def shown(self, span: WrittenSpan, convention: str) -> str:
        if not (placed := self.locate(span, convention)):
            return "outside the text"
        before = self.text[max(placed.start - SHOWN_CONTEXT, 0) : placed.start]
        after = self.text[placed.end : placed.end + SHOWN_CONTEXT]
        return repr(f"{before}[{shorten(self.text[placed.start : placed.end])}]{after}")

    @cached_property
    def _tokens(self) -> list[tuple[int, int]]:
        return self.token_ranges or [word.span() for word in re.finditer(r"\S+", self.text)]

    @cached_property
    def _by_utf16(self) -> dict[int, int]:
        """Map UTF-16 offsets to code points. It is empty if the text has no emoji or the like."""
        if max(self.text, default="") <= "\uffff":
            return {}
        units = accumulate((2 if character > "\uffff" else 1 for character in self.text), initial=0)
        return {unit: index for index, unit in enumerate(units)}


def infer_offset_convention(source: str, rows: Sequence[WrittenRow], earlier: str | None) -> str:
    """Infer whether offsets count characters, UTF-16 units or tokens, and include their end.

    `earlier` is an earlier file's convention, and settles what this one leaves open.
    """
    rows = [row for row in rows if row.spans]
    rare = [row for row in rows if max(row.text, default="") > "\uffff"]  # only these tell UTF-16
    sample = [*rows[:: len(rows) // SAMPLE + 1], *(rare[:SAMPLE] if len(rows) >= SAMPLE else ())]
    spans = [(row, span) for row in sample for span in row.spans]
    if not spans:
        return earlier or OFFSET_CONVENTIONS[0]
    fits = {
        convention: np.array([row.fit(span, convention) for row, span in spans])
        for convention in OFFSET_CONVENTIONS
    }
    best = max(
        OFFSET_CONVENTIONS, key=lambda convention: (fits[convention].sum(), convention == earlier)
    )
    if np.mean(fits[best] > MISFIT) < MIN_FITTING and best != earlier:
        row, span = spans[fits[best].argmin()]
        if span.quoted is not None or not row.locate(span, best):
            return best  # reading it names the fault
        other = f"{best}_inclusive" if "_" not in best else best.partition("_")[0]
        raise _offsets_error(
            source, "many spans start or end inside a word", row, span, best, other
        )

    for convention in OFFSET_CONVENTIONS:
        differing = [
            n
            for n, (row, span) in enumerate(spans)
            if row.locate(span, convention) != row.locate(span, best)
        ]
        lead = (fits[best] - fits[convention]).sum()
        if not differing or lead >= MIN_LEAD * len(differing) or best == earlier:
            continue
        if convention == earlier:
            return convention
        if (best, convention) == ("tokens", "tokens_inclusive") and _are_whole_names(spans):
            continue
        if convention.startswith("tokens") and not (
            best.startswith("tokens") or sample[0].token_ranges
        ):
            continue  # where a text opens with its entity, any small count of tokens fits too
        raise _offsets_error(
            source, "its offsets can be read in two ways", *spans[differing[0]], best, convention
        )
    return best


def _are_whole_names(spans: Sequence[tuple[WrittenRow, WrittenSpan]]) -> bool:
    """Return whether the spans are whole entities with exclusive ends, some of a single word."""
    has_single_words = any(span.end == span.start + 1 for _, span in spans)
    return has_single_words and sum(row.cuts_a_name(span) for row, span in spans) < len(spans) / 2


def _is_quoted(inside: str, span: WrittenSpan) -> bool:
    return (
        inside.split() == (span.quoted or "").replace("\\n", " ").split() or inside == span.quoted
    )


def _offsets_error(
    source: str, problem: str, row: WrittenRow, span: WrittenSpan, *conventions: str
) -> DataSettingsError:
    choices = [
        Suggestion(f"If that is {row.shown(span, convention)}", {"offsets": convention})
        for convention in conventions
    ]
    example = f"Row {row.number} has the offsets {span.start} to {span.end}."
    return DataSettingsError(f"{source}: {problem}. {example}", choices, "Correct the offsets.")
