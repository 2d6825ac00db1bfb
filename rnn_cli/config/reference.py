"""The schema, for people: `docs/config.md` is `python -m rnn_cli.config.reference`."""

import json
from collections.abc import Iterator
from typing import Any

from rnn_cli.config.schema import SECTIONS, ConvBlock, Section

INTRODUCTION = """\
# Config reference

Generated from the schema by `make docs`. [Writing a config](configuring.md) explains files,
`extends` and `--set`.
"""
KINDS = {"integer": "whole number", "string": "string", "boolean": "true, false"}


def reference_page() -> str:
    sections = SECTIONS | {"model.conv[]": ConvBlock}
    return INTRODUCTION + "".join(
        "\n".join(_section_table(*section)) + "\n" for section in sections.items()
    )


def _section_table(name: str, section: type[Section]) -> Iterator[str]:
    yield f"\n## {name}\n\n{section.__doc__}\n"
    yield "| Key | Values | Default | Meaning |\n|---|---|---|---|"
    for key, field in section.model_json_schema()["properties"].items():
        default = json.dumps(field["default"]).strip('"')
        values = _describe_values(field)
        yield f"| `{name}.{key}` | {values} | `{default}` | {field['description']} |"


def _describe_values(schema: dict[str, Any]) -> str:
    """Describe in words the values that a JSON Schema allows."""
    if "anyOf" in schema:
        return " or ".join(map(_describe_values, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{choice}`" for choice in schema.get("enum") or [schema["const"]])
    if "prefixItems" in schema:
        return f"pair, each a {_describe_values(schema['prefixItems'][0])}"
    if "items" in schema:
        max_items = f" of up to {schema['maxItems']}" if "maxItems" in schema else ""
        return f"list{max_items}, each a {_describe_values(schema['items'])}"
    kind = KINDS.get(schema.get("type", "block"), schema.get("type", "block"))
    words = {
        "minimum": "from",
        "exclusiveMinimum": "above",
        "maximum": "to",
        "exclusiveMaximum": "to less than",
    }
    bounds = [f"{word} {schema[key]:,}" for key, word in words.items() if key in schema]
    return " ".join([kind, *bounds])


if __name__ == "__main__":
    print(reference_page(), end="")
