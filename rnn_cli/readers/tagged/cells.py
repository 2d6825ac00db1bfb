"""Parse the spans in one cell, in the shapes that annotation tools and datasets use."""

from typing import Any, NamedTuple

from rnn_cli.data.spans import INTENT_MARK, Span, Spans, parse_markup, type_with_role
from rnn_cli.errors import shorten

START_KEYS = ("start", "start_offset", "startOffset", "start_idx", "begin")
END_KEYS = ("end", "end_offset", "endOffset", "end_idx")
PAIR_KEYS = ("span", "offsets", "offset", "position")
LABEL_KEYS = ("label", "labels", "entity", "type", "tag", "entity_group")


class BadSpanError(ValueError):
    """An invalid span. The caller adds the row to the message."""


class WrittenSpan(NamedTuple):
    """A span as the file has it. `offsets.py` infers the unit of its offsets."""

    start: int
    end: int
    label: str
    quoted: str | None = None  # the text that the file says it holds


def has_offsets(cell: Any) -> bool:
    """Return whether a cell holds spans with offsets, in any supported shape."""
    if isinstance(cell, dict) and isinstance(cell.get("entities"), list):
        return True
    if isinstance(cell, list) and cell and isinstance(cell[0], list):
        return [type(value) for value in cell[0][:3]] == [int, int, str]
    try:
        return isinstance(cell, list | dict) and bool(
            parse_spans(cell[:1] if isinstance(cell, list) else cell)
        )
    except BadSpanError:
        return False


def parse_spans(cell: Any) -> list[WrittenSpan]:
    """Parse a cell's list or dict of spans. Raise `BadSpanError` for any other shape."""
    if isinstance(cell, dict) and isinstance(cell.get("entities"), list):
        cell = cell["entities"]
    try:
        if not isinstance(cell, dict):
            return [span for item in cell for span in _spans_in(item)]
        return [  # CLUENER's
            WrittenSpan(int(start), int(end), label, quoted)
            for label, by_text in cell.items()
            for quoted, indices in by_text.items()
            for start, end in indices
        ]
    except (TypeError, ValueError, AttributeError, LookupError, StopIteration):
        raise BadSpanError(
            f"expected spans, each with a start, an end and a label; found {shorten(repr(cell))}"
        ) from None


def _spans_in(item: Any) -> list[WrittenSpan]:
    """Parse one annotation into a span for each of its labels and locations."""
    if isinstance(item, list):
        return [WrittenSpan(int(item[0]), int(item[1]), str(item[2]).strip())]
    labels = _first_of(item, LABEL_KEYS)
    spans = []
    for location in item.get("points", [item]):
        has_pair = not any(key in location for key in START_KEYS)
        start, end = (
            _first_of(location, PAIR_KEYS)
            if has_pair
            else (_first_of(location, START_KEYS), _first_of(location, END_KEYS))
        )
        for label in labels if isinstance(labels, list) else [labels]:
            spans.append(
                WrittenSpan(int(start), int(end), type_with_role(label, item), location.get("text"))
            )
    return spans


def _first_of(item: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next(item[key] for key in keys if key in item)


def markup_spans(text: str, cell: str) -> tuple[Spans, str | None]:
    """Parse a copy of the text with [marks](type) into its spans, and any intent after it."""
    cell = cell.strip()
    markup, mark, intent = cell.rpartition(INTENT_MARK)
    stripped = text.strip()
    if not mark or parse_markup(cell, stripped)[0] == stripped:
        markup = cell
        intent = ""
    plain, spans = parse_markup(markup.strip(), stripped)
    if plain != stripped:
        raise BadSpanError(f"without its marks, {shorten(cell)!r} is not the row's text")
    shift = text.index(stripped) if stripped in text else 0
    shifted = [Span(start + shift, end + shift, label) for start, end, label in spans]
    return normalize_spans(text, shifted), intent.strip() or None


def normalize_spans(text: str, spans: list[Span] | Spans) -> Spans:
    """Trim whitespace from spans, drop duplicates and sort them. Raise if two overlap."""
    trimmed = set()
    for start, end, label in spans:
        inside = text[start:end]
        if inside.strip():
            start += len(inside) - len(inside.lstrip())
            trimmed.add(Span(start, start + len(inside.strip()), label))
    ordered = sorted(trimmed)
    for first, second in zip(ordered, ordered[1:], strict=False):  # noqa: RUF007
        if second.start < first.end:
            names = [f"{shorten(text[s.start : s.end], 30)!r} ({s.label})" for s in (first, second)]
            raise BadSpanError(f"the spans {names[0]} and {names[1]} overlap. Keep one of the two")
    return tuple(ordered)
