"""The errors that users see, and helpers that format their messages."""

import difflib
import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

NEWLINE_ESCAPE = r"\n"  # as a whole value of `--set`


class RnnError(Exception):
    """A problem that the user can fix. The message says where, what was found and what to do."""


class Suggestion(NamedTuple):
    """Data settings that may resolve a `DataSettingsError`, and when they apply."""

    condition: str  # such as "If it is a header"
    settings: Mapping[str, Any]  # by their keys in the `data` section

    def __str__(self) -> str:
        options = (set_option(f"data.{key}", value) for key, value in self.settings.items())
        return f"{self.condition}: {' '.join(options)}"


class DataSettingsError(RnnError):
    """An error in a file that a setting may resolve. `readers/advice.py` tries each suggestion."""

    def __init__(
        self,
        problem: str,
        suggestions: Sequence[Suggestion] = (),
        fallback_advice: str = "",
        applies_lone_suggestion: bool = False,
    ) -> None:
        """Build the message. It ends with `fallback_advice` if there is no suggestion."""
        super().__init__(f"{problem} {'  '.join(map(str, suggestions)) or fallback_advice}".strip())
        self.problem = problem
        self.suggestions = suggestions
        self.fallback_advice = fallback_advice
        self.applies_lone_suggestion = applies_lone_suggestion


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """Return " Did you mean '...'?" for the nearest choice, or "" if none is close."""
    nearest = difflib.get_close_matches(word.lower()[:100], list(choices), 1, cutoff)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def shorten(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def format_list(items: Iterable[object], limit: int = 8) -> str:
    """Return the first few items, quoted, and a count of the rest."""
    items = list(items)
    shown = ", ".join(shorten(repr(item)) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def pluralize(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def command_line(*arguments: str) -> str:
    """Quote arguments for this system's shell. On Windows, that is cmd.exe or PowerShell."""
    if sys.platform != "win32":
        return shlex.join(arguments)
    # Both take double quotes, and each has its own special characters outside them.
    quoted = (subprocess.list2cmdline([argument]) for argument in arguments)
    return " ".join(
        each if re.fullmatch(r'".*"|[\w=:./\\~-]+', each) else f'"{each}"' for each in quoted
    )


def set_option(key: str, value: Any) -> str:
    """Return the `--set` option that gives a setting this value, ready to paste."""
    if value == "\n":
        text = NEWLINE_ESCAPE
    elif isinstance(value, str) and not re.match(r"""[\[{"']|.*\n""", value):
        text = value
    elif sys.platform == "win32":  # where no way to write a double quote suits both shells
        text = _single_quoted(value)
    else:
        text = json.dumps(value, ensure_ascii=False)
    return command_line("--set", f"{key}={text}")


def _single_quoted(value: Any) -> str:
    """Write a value as YAML without double quotes."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_single_quoted, value))}]"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else json.dumps(value)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into an error that names its extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise RnnError(
            f"This needs the '{extra}' extra ({error.name} is not installed). "
            f'In your clone of rnn, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def wrap_parse_errors(path: object, kind: str) -> Iterator[None]:
    """Turn any failure of a parser into an `RnnError` that names the file."""
    try:
        yield
    except RnnError:
        raise
    except Exception as error:  # a damaged file fails a library's parser in many ways
        raise RnnError(f"Cannot read {path} as {kind}: {error}") from error
