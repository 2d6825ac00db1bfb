"""What to tell a user about a wrong key or value."""

import re
from collections.abc import Mapping
from typing import Any

from rnn_cli.config.schema import KEYS, SECTIONS, ConvBlock
from rnn_cli.errors import did_you_mean, shorten

# A name before a full-width colon, or before a colon with no space after it.
MISTYPED_COLON = re.compile(r"(?:^|[{,])\s*([\w.]+)\s*(：|:(?=[^\s,}\]]))")


def keys_known_as(name: str) -> list[str]:
    """Return the keys that have this name in rnn, Keras or PyTorch."""
    name = name.lower().replace("-", "_")
    if name in KEYS:
        return [name]
    name = name.rpartition(".")[2]
    return [key for key in KEYS if name in (key.partition(".")[2], *_other_names(key))]


def _field(key: str) -> Any:
    section, _, name = key.partition(".")
    return SECTIONS[section].model_fields[name]


def _other_names(key: str) -> list[str]:
    return (_field(key).json_schema_extra or {}).get("x-known-as", [])


def find_mistyped_colon(text: str) -> str | None:
    """Return a message for the first line of YAML whose key lacks a plain colon and a space."""
    for number, line in enumerate(text.split("\n"), 1):
        for name, colon in MISTYPED_COLON.findall(line.partition("#")[0]):
            if name in (*SECTIONS, "extends") or keys_known_as(name):
                problem = "a full-width colon" if colon == "：" else "no space after the colon"
                return f"line {number}: '{name}{colon}' has {problem}. Write '{name}: ' instead."
    return None


def suggest_key(key: str) -> str:
    """Return a sentence that suggests the key that was meant by an unknown one."""
    if keys := keys_known_as(key):
        hint = f" Did you mean {' or '.join(map(repr, keys))}?"
        is_other_name = key.rpartition(".")[2] in _other_names(keys[0])
        return f"{hint} {_field(keys[0]).description}" if is_other_name else hint
    hint = did_you_mean(key, [*KEYS, *SECTIONS, "extends", "search"])
    return hint or " `rnn configs lstm` shows every key."


def format_validation_error(error: Mapping[str, Any], origins: Mapping[str, str]) -> str:
    """Word one of pydantic's errors, with the file or flag that the value came from."""
    key = ".".join(map(str, error["loc"][:2]))
    if key.startswith("search"):
        return (
            f"{origins['search']}: {key}: expected a dotted key with a list of choices "
            "or a range such as {low: 0.001, high: 0.1, log: true}."
        )
    origin = origins[key]
    if error["type"] == "extra_forbidden":
        name = str(error["loc"][-1])
        return f"{origin}: unknown key '{key}.{name}'.{did_you_mean(name, ConvBlock.model_fields)}"
    if key == "model.conv" and len(error["loc"]) > 3:
        key += f".{error['loc'][3]}"
    expected = (
        error["msg"]
        .removeprefix("Value error, ")
        .replace("Input should be", "expected")
        .partition(", unable to")[0]
    )
    ending = "" if expected.endswith((".", "?")) else "."
    if key == "tokenizer.level" and "gram" in str(error["input"]):
        ending += " For n-grams of either, set tokenizer.ngram_range, as in [1, 2]."
    received = "null" if error["input"] is None else shorten(repr(error["input"]))
    return f"{origin}: {key}: found {received}, {expected}{ending}"
