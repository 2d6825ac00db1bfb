"""Tokens with a tag each, into a text and its spans."""

import re
from collections.abc import Iterable, Sequence

import regex

from rnn_cli.data.spans import Span, Spans

# BIO and IOB1, BIOES, BMES and BILOU.
_PREFIXED = re.compile(r"([BIESMLU])[-_](.+)", re.IGNORECASE)
_OPENS = "BSU"
_CLOSES = "ESLU"
UNNAMED_TYPE = "entity"
_han = regex.compile(r"\p{Han}")
_chinese = regex.compile(r"[\p{Han}\u3000-\u303f\uff00-\uffef]")


def is_outside(tag: str) -> bool:
    return tag in ("O", "o", "0")


def are_prefixed(tags: Iterable[str]) -> bool:
    """Whether these are tags such as B-PER and O, and not O alone."""
    inside = {tag for tag in tags if not is_outside(tag)}
    return bool(inside) and all(map(_PREFIXED.fullmatch, inside))


def joined(tokens: Sequence[str]) -> tuple[str, list[int]]:
    """The tokens' text, and where each starts. Spaces part them, but no Chinese characters.

    In Chinese that is tagged character by character, digits and letters count as such characters.
    """
    by_character = all(len(token) == 1 for token in tokens) and any(map(_han.match, tokens))
    parts = []
    starts = []
    length = 0
    for before, token in zip(["", *tokens], tokens, strict=False):
        both_chinese = _chinese.match(before[-1:]) and _chinese.match(token[:1])
        is_spaced = before.strip() and token.strip() and not (by_character or both_chinese)
        parts.append(f" {token}" if is_spaced else token)
        length += len(parts[-1])
        starts.append(length - len(token))
    return "".join(parts), starts


def spans_of_tags(tokens: Sequence[str], starts: Sequence[int], tags: Sequence[str]) -> Spans:
    """As conlleval reads them: an I- that continues nothing opens a span.

    A tag without a prefix, such as a part of speech, is a span of its one token.
    """
    spans: list[Span] = []
    is_open = False
    for token, start, tag in zip(tokens, starts, tags, strict=True):
        if is_outside(tag) or tag in ("_", ""):
            is_open = False
            continue
        match = _PREFIXED.fullmatch(tag)
        prefix = match[1].upper() if match else "S"
        label = match[2] if match else tag
        if is_open and prefix not in _OPENS and label == spans[-1].label:
            spans[-1] = spans[-1]._replace(end=start + len(token))
        else:
            spans.append(Span(start, start + len(token), label))
        is_open = prefix not in _CLOSES
    return tuple(spans)


def with_bare_tags_joined(texts: list[str], spans: list[Spans]) -> list[Spans]:
    """Data with one type of span may have the tags B, I and O, which only the whole of it tells
    from parts of speech. Any other spans come back as they are."""
    if {span.label for own in spans for span in own} not in ({"B"}, {"B", "I"}):
        return spans
    result = []
    for text, own in zip(texts, spans, strict=True):
        whole: list[Span] = []
        for span in own:
            if span.label == "I" and whole and not text[whole[-1].end : span.start].strip():
                whole[-1] = whole[-1]._replace(end=span.end)
            else:
                whole.append(span._replace(label=UNNAMED_TYPE))
        result.append(tuple(whole))
    return result
