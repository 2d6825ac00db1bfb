"""A labelled stretch of a text, and the notation that writes it into the text."""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

# Rasa's: [Paris](city), [Paris](city:synonym) or [Paris]{"entity": "city"}, also in a list.
MARKUP = re.compile(
    r"\[([^\[\]]+)\](?:\(([^()\[\]:\n]+)(?::[^()\n]*)?\)|(\{[^{}]*\}|\[\{[^\[\]]*\}\]))"
)
INTENT_MARK = " => "  # in a CSV file of ours, between the marked text and its intent
NO_LABEL = "(none)"  # for a cell where a blank would mean that it is not filled in yet


class Span(NamedTuple):
    start: int  # in code points of the text as it was given
    end: int  # exclusive
    label: str

    def as_json(self, text: str) -> dict[str, Any]:
        inside = text[self.start : self.end]
        return {"start": self.start, "end": self.end, "text": inside, "label": self.label}

    @classmethod
    def from_json(cls, entity: dict[str, Any]) -> "Span":
        return cls(entity["start"], entity["end"], entity["label"])


Spans = tuple[Span, ...]  # of one text: in order, and none overlaps another


def to_markup(text: str, spans: Iterable[Span]) -> str:
    """Write spans into a text, in Rasa's notation."""
    parts = []
    done = 0
    for start, end, label in spans:
        inside = text[start:end]
        is_plain = not re.search(r"[()\[\]:\n]", label)
        name = f"({label})" if is_plain else json.dumps({"entity": label}, ensure_ascii=False)
        parts += [text[done:start], f"[{inside}]{name}"]
        done = end
    return "".join([*parts, text[done:]])


def parse_markup(markup: str, known_text: str | None = None) -> tuple[str, Spans]:
    """Parse Rasa's notation into a text and its spans. Brackets in `known_text` stay text."""
    text = ""
    spans = []
    done = 0
    for match in MARKUP.finditer(markup):
        text += markup[done : match.start()]
        done = match.end()
        label = match[2] or _entity_in(match[3])
        if not label or (known_text or "").startswith(match[0], len(text)):
            text += match[0]
            continue
        spans.append(Span(len(text), len(text) + len(match[1]), label.strip()))
        text += match[1]
    return text + markup[done:], tuple(spans)


def type_with_role(name: Any, attributes: dict[str, Any]) -> str:
    """Join an entity's type with its role and group, as in "city.origin"."""
    parts = [name, *filter(None, map(attributes.get, ("role", "group")))]
    return ".".join(str(part).strip() for part in parts)


def _entity_in(attributes: str) -> str | None:
    """Return the type of the first entity in Rasa's JSON attributes, or None."""
    try:
        first = json.loads(attributes if attributes[0] == "[" else f"[{attributes}]")[0]
        return type_with_role(first["entity"], first)
    except (ValueError, KeyError):
        return None
