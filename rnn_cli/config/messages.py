"""What to tell a user about a wrong key or value."""

from collections.abc import Mapping
from typing import Any

from rnn_cli.config.schema import KEYS, SECTIONS, ConvBlock
from rnn_cli.errors import did_you_mean, shorten


def suggest_key(key: str) -> str:
    name = key.rpartition(".")[2]
    if elsewhere := [known for known in KEYS if known.endswith(f".{name}")]:
        return f" Did you mean {' or '.join(map(repr, elsewhere))}?"
    hint = did_you_mean(key, [*KEYS, *SECTIONS, "extends", "search"])
    return hint or " `rnn configs lstm` shows every key."


def describe(error: Mapping[str, Any], origins: Mapping[str, str]) -> str:
    """One of pydantic's errors, with the file or flag that the value came from."""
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
    found = "null" if error["input"] is None else shorten(repr(error["input"]))
    return f"{origin}: {key}: found {found}, {expected}{ending}"
