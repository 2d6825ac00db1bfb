"""Rasa's training data, in YAML or Markdown: examples under each intent, with marked entities."""

import re
from collections.abc import Iterator, Sequence

from rnn_cli.data.spans import unmarked
from rnn_cli.readers.table import Row, Table

_HEADING = re.compile(r"\s*(?:##|-)\s*(intent|synonym|regex|lookup)\s*:\s*(.*?)(?:\s+#\s.*)?\s*$")
_EXAMPLE = re.compile(r"\s*[-*+]\s+(.*\S)")
_OTHER_SECTION = re.compile(r"(?!nlu:)\w+:")


def is_rasa(opening: Sequence[str]) -> bool:
    has_intent = any((m := _HEADING.match(line)) and m[1] == "intent" for line in opening)
    return has_intent and any(line.startswith(("nlu:", "## intent")) for line in opening)


def rasa_table(name: str, lines: Iterator[str], labelled: bool) -> Table:
    """Read line by line, since a YAML parser would lose the numbers of the examples' lines."""
    rows = []
    intent = None
    text_follows = False
    for number, line in enumerate(lines, 1):
        if heading := _HEADING.match(line):
            intent = heading[2].strip("\"'") if heading[1] == "intent" else None
        elif _OTHER_SECTION.match(line):
            intent = None
        elif intent and (example := _EXAMPLE.match(f"- {line}" if text_follows else line)):
            markup = example[1].removeprefix("text: ")  # an example that has metadata
            text_follows = markup == "|"
            if not text_follows:
                text, spans = unmarked(markup)
                entities = [span.as_json(text) for span in spans]
                rows.append(Row(number, {"text": text, "entities": entities, "label": intent}))
    columns = ["text", "label"] if labelled else ["text"]
    if labelled and any(row.cells["entities"] for row in rows):
        columns.append("entities")
    kept = (row._replace(cells={key: row.cells[key] for key in columns}) for row in rows)
    return Table(name, columns, kept, is_made_up=True)
