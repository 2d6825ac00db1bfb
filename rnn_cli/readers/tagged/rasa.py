"""Read Rasa's training data, in YAML or Markdown: marked examples under each intent."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import yaml

from rnn_cli.data.spans import MARKUP, parse_markup
from rnn_cli.errors import format_list, wrap_parse_errors
from rnn_cli.readers.table import Row, Table

log = logging.getLogger(__name__)

_HEADING = re.compile(r"\s*(?:##|-)\s*(\w+)\s*:\s*(.*\S)")
_EXAMPLE = re.compile(r"\s*[-*+]\s+(.*\S)")

Example = tuple[int, str, str]  # its line, its intent and its marked text


def is_rasa(opening: Sequence[str]) -> bool:
    has_intent = any((m := _HEADING.match(line)) and m[1] == "intent" for line in opening)
    return has_intent and any(line.startswith(("nlu:", "## intent")) for line in opening)


def rasa_table(name: str, lines: Iterator[str], labelled: bool) -> Table:
    """Read Rasa's examples into a table of texts, intents and entities."""
    content = list(lines)
    is_yaml = any(line.startswith("nlu:") for line in content)
    with wrap_parse_errors(name, "Rasa's YAML"):
        examples = list(_in_yaml("".join(content)) if is_yaml else _in_markdown(content))
    rows = []
    doubled = []
    for number, intent, markup in examples:
        text, spans = parse_markup(markup)
        entities = [span.as_json(text) for span in spans]
        rows.append(Row(number, {"text": text, "entities": entities, "label": intent}))
        if any(match[0].count('"entity"') > 1 for match in MARKUP.finditer(markup)):
            doubled.append(number)
    if doubled and labelled:
        log.warning(
            "%s: some spans have several types, and only the first is used (at %s).",
            name,
            format_list(doubled),
        )
    columns = ["text", "label"] if labelled else ["text"]
    if labelled and any(row.cells["entities"] for row in rows):
        columns.append("entities")
    kept = (row._replace(cells={key: row.cells[key] for key in columns}) for row in rows)
    return Table(name, columns, kept, has_generated_columns=True)


def _in_yaml(content: str) -> Iterator[Example]:
    """Yield the examples from YAML's nodes, which know their lines and construct no object."""
    for block in _mapping(yaml.compose(content, Loader=yaml.BaseLoader))["nlu"].value:
        fields = _mapping(block)
        if not {"intent", "examples"} <= fields.keys():
            continue
        intent = fields["intent"].value
        examples = fields["examples"]
        if isinstance(examples, yaml.ScalarNode):
            numbered = enumerate(examples.value.split("\n"), examples.start_mark.line + 2)
            yield from ((n, intent, m[1]) for n, line in numbered if (m := _EXAMPLE.match(line)))
            continue
        for item in examples.value:
            text = _mapping(item)["text"] if isinstance(item, yaml.MappingNode) else item
            yield text.start_mark.line + 1, intent, text.value.strip()


def _mapping(node: Any) -> dict[str, Any]:
    return {key.value: value for key, value in node.value}


def _in_markdown(lines: Iterable[str]) -> Iterator[Example]:
    intent = None
    for number, line in enumerate(lines, 1):
        if line.startswith("##"):
            heading = _HEADING.match(line)
            intent = heading[2] if heading and heading[1] == "intent" else None
        elif intent and (example := _EXAMPLE.match(line)):
            yield number, intent, example[1]
