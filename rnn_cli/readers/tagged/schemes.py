"""The supported tagging schemes. All of a file's tags must follow one."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from rnn_cli.errors import RnnError, format_list

ColumnKey = TypeVar("ColumnKey")

# BIO and IOB1, BIOES, BMES and BILOU: as B-PER, as PER-B, or with no type at all.
_PREFIXED = re.compile(r"(?P<place>[BIESMLU])[-_](?P<type>[^=|\s][^=|]*)", re.IGNORECASE)
_SUFFIXED = re.compile(r"(?P<type>[^=|\s]+)[-_](?P<place>[BIESMLU])")
_TYPELESS = re.compile(r"(?P<place>[BIESMLU])(?P<type>)")
_NAME = re.compile(r"[^\W\d][^=|\s]*")
OUTSIDE = ("O", "o", "0")
NO_VALUE = ("_", "-", "")
UNNAMED_TYPE = "entity"
PHRASES = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"}
MOSTLY = 0.9
MIN_OUTSIDE = 0.25  # of bare tags, for O to mean outside and not a part of speech


def normalize_tags(source: str, tags: Counter[str]) -> dict[str, str | None]:
    """Map each of a file's tags to O or a prefixed tag, or to None for an unannotated token."""
    has_outside = any(tag in tags for tag in OUTSIDE)
    plain: dict[str, str | None] = dict.fromkeys(NO_VALUE, None if has_outside else "O")
    plain |= dict.fromkeys(OUTSIDE, "O")
    inside = Counter({tag: count for tag, count in tags.items() if tag not in plain})
    if pattern := _pattern_of(inside):
        matches = {tag: pattern.fullmatch(tag) for tag in inside}
        _refuse_any(source, [tag for tag, match in matches.items() if not match], "as B-PER")
        return plain | {
            tag: f"{match['place'].upper()}-{match['type'] or UNNAMED_TYPE}"
            for tag, match in matches.items()
            if match
        }
    if 1 - inside.total() / max(tags.total(), 1) >= MIN_OUTSIDE:  # a run of one tag is a span
        odd = [tag for tag in inside if not _NAME.fullmatch(tag) or _PREFIXED.fullmatch(tag)]
        _refuse_any(source, odd, "as PER")
        return plain | {tag: f"I-{tag}" for tag in inside}
    # Every token has a tag of its own, such as its part of speech, which may be a comma.
    odd = [tag for tag in inside if re.search(r"\w[=|]|[=|]\w", tag) or tag.isdecimal()]
    _refuse_any(source, odd, "as B-PER or NOUN")
    return {tag: "O" if tag in ("_", "") else f"S-{tag}" for tag in tags}


def _refuse_any(source: str, odd: list[str], example: str) -> None:
    if odd:
        raise RnnError(
            f"{source}: expected tags of one scheme, {example}; found {format_list(odd, 3)}. Give "
            "the tags a column that holds nothing else, or name the right one in data.label."
        )


def _pattern_of(inside: Counter[str]) -> re.Pattern[str] | None:
    """Return the scheme's pattern that most of these tags match, or None."""
    if inside.keys() & {"B", "I"} and inside.keys() <= {*"BIESMLU"}:
        return _TYPELESS
    for pattern in (_PREFIXED, _SUFFIXED):
        if (
            sum(count for tag, count in inside.items() if pattern.fullmatch(tag))
            > inside.total() / 2
        ):
            return pattern
    return None


def have_prefixes(tags: Iterable[str]) -> bool:
    """Return whether nearly all tags mark a position in their span, as B-PER does."""
    inside = Counter(tag for tag in tags if tag not in (*OUTSIDE, *NO_VALUE))
    pattern = _pattern_of(inside)
    if not pattern:
        return False
    return (
        sum(n for tag, n in inside.items() if pattern.fullmatch(tag)) >= MOSTLY * inside.total() - 1
    )


def are_span_tags(tags: Sequence[str]) -> bool:
    """Return whether the tags mark spans: with prefixes, or as bare types among many O tags."""
    outside = tags.count("O")
    names = {*tags} - {"O"}
    are_bare = outside >= MIN_OUTSIDE * len(tags) and 0 < len(names) <= max(len(tags) / 10, 3)
    return have_prefixes(tags) or are_bare


def outer_entities(layers: Mapping[ColumnKey, Sequence[str]]) -> ColumnKey:
    """Choose the tag column that covers most tokens, preferring entities to phrase chunks."""

    def coverage(column: ColumnKey) -> tuple[bool, int]:
        inside = [tag for tag in layers[column] if tag not in (*OUTSIDE, *NO_VALUE)]
        are_phrases = sum(tag[2:] in PHRASES for tag in inside) > len(inside) / 2
        return not are_phrases, len(inside)

    return max(layers, key=coverage)
