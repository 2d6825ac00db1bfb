"""Convert tagged tokens to a text and its spans."""

from collections.abc import Sequence

import regex

from rnn_cli.data.spans import Span, Spans

_OPENS = "BSU"
_CLOSES = "ESLU"
_han = regex.compile(r"\p{Han}")
_chinese = regex.compile(r"[\p{Han}\u3000-\u303f\uff00-\uffef]")


def join_tokens(tokens: Sequence[str]) -> tuple[str, list[int]]:
    """Join tokens with spaces, except in Chinese, and return the text and each token's offset.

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
    """Convert prefixed tags to spans, as conlleval does: an I- that continues nothing opens one."""
    spans: list[Span] = []
    is_open = False
    for token, start, tag in zip(tokens, starts, tags, strict=True):
        prefix, _, label = tag.partition("-")
        if is_open and prefix not in _OPENS and label == spans[-1].label:
            spans[-1] = spans[-1]._replace(end=start + len(token))
        elif label:
            spans.append(Span(start, start + len(token), label))
        is_open = bool(label) and prefix not in _CLOSES
    return tuple(spans)


def are_tokens(cells: Sequence[str]) -> bool:
    """Return whether the cells are single tokens and not sentences, spaced or Chinese."""
    is_sentence = (" " in cell.strip() or len(_han.findall(cell)) > 6 for cell in cells)
    return sum(is_sentence) <= len(cells) / 10
