"""The spans in one cell, in the shapes that annotation tools and data sets give them."""

from typing import Any

from rnn_cli.data.identity import unguarded
from rnn_cli.data.spans import INTENT_MARK, Span, Spans, unmarked
from rnn_cli.errors import shorten

START_KEYS = ("start", "start_offset", "startOffset", "start_idx", "begin")
END_KEYS = ("end", "end_offset", "endOffset", "end_idx")
LABEL_KEYS = ("label", "labels", "entity", "type", "tag", "entity_group")


class BadSpanError(ValueError):
    """Its message lacks the row, which the caller adds."""


def has_offsets(cell: Any) -> bool:
    match cell:
        case {"entities": list()}:
            return True
        case [[int(), int(), str(), *_], *_]:  # doccano's and spaCy's
            return True
        case [dict(first), *_]:
            return all(
                any(key in first for key in keys) for keys in (START_KEYS, END_KEYS, LABEL_KEYS)
            )
        case dict(by_type) if by_type:  # CLUENER's
            places = [
                p for found in by_type.values() if isinstance(found, dict) for p in found.values()
            ]
            return bool(places) and all(
                isinstance(p, list) and p and isinstance(p[0], list) for p in places
            )
    return False


def offset_spans(text: str, cell: Any) -> Spans:
    if isinstance(cell, dict) and isinstance(cell.get("entities"), list):
        cell = cell["entities"]
    try:
        if isinstance(cell, dict):  # CLUENER's ends are inclusive
            found = [
                _checked(text, start, end + 1, label, quoted)
                for label, by_text in cell.items()
                for quoted, places in by_text.items()
                for start, end in places
            ]
        else:
            found = [_span(text, item) for item in cell]
    except BadSpanError:
        raise
    except (TypeError, ValueError, AttributeError, IndexError, StopIteration):
        raise BadSpanError(
            f"expected spans, each with a start, an end and a label; found {shorten(repr(cell))}"
        ) from None
    return tidied(text, found)


def markup_spans(text: str, cell: str) -> tuple[Spans, str | None]:
    """A copy of the text with [marks](type) in it. Also returns any intent after it."""
    cell = unguarded(cell.strip())
    markup, mark, intent = cell.rpartition(INTENT_MARK)
    known = unguarded(text.strip())
    if not mark or unmarked(cell, known)[0] == known:
        markup = cell
        intent = ""
    plain, spans = unmarked(markup.strip(), known)
    if plain != known:
        raise BadSpanError(f"without its marks, {shorten(cell)!r} is not the row's text")
    shift = text.index(known) if known in text else 0
    shifted = [Span(start + shift, end + shift, label) for start, end, label in spans]
    return tidied(text, shifted), intent.strip() or None


def tidied(text: str, spans: list[Span] | Spans) -> Spans:
    """In order, each once, and without the spaces that a mouse takes in at either end."""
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


def _span(text: str, item: Any) -> Span:
    if not isinstance(item, dict):
        return _checked(text, item[0], item[1], item[2], None)
    start, end, label = (
        next(item[k] for k in keys if k in item) for keys in (START_KEYS, END_KEYS, LABEL_KEYS)
    )
    if isinstance(label, list):
        if len(label) != 1:
            raise BadSpanError(f"a span has the labels {shorten(repr(label))}, where it needs one")
        label = label[0]
    return _checked(text, start, end, label, item.get("text"))


def _checked(text: str, start: Any, end: Any, label: Any, quoted: str | None) -> Span:
    start = int(start)
    end = int(end)
    if quoted is not None and text[start:end] != quoted:
        # A browser counts an emoji as two, and some tools pass its offsets on.
        units = text.encode("utf-16-le", "surrogatepass")
        before = units[: 2 * start].decode("utf-16-le", "surrogatepass")
        if text.startswith(quoted, len(before)) and len(
            quoted.encode("utf-16-le", "surrogatepass")
        ) == 2 * (end - start):
            return Span(len(before), len(before) + len(quoted), str(label).strip())
        if text[start:end].split() != quoted.replace("\\n", " ").split():
            raise BadSpanError(
                f"offsets {start} to {end} hold {shorten(text[start:end], 30)!r}, not "
                f"{shorten(quoted, 30)!r}. They count characters from 0, and the end is exclusive"
            )
    if not 0 <= start < end <= len(text):
        raise BadSpanError(
            f"offsets {start} to {end} do not lie in its text of {len(text):,} characters"
        )
    return Span(start, end, str(label).strip())
