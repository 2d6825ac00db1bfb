"""The one error that users see, and the phrases that its messages share."""

import difflib
import json
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple


class RnnError(Exception):
    """A problem that the user can mend. The message says where, what was found and what to do."""


class RowError(RnnError):
    """Of one among some rows. A caller that knows where that row is in a file says so instead."""

    def __init__(self, place: int, problem: str) -> None:
        super().__init__(f"Row {place + 1:,}: {problem}")
        self.place = place
        self.problem = problem


class Choice(NamedTuple):
    """One way to answer a `Question`."""

    meaning: str  # such as "If it is a header"
    settings: Mapping[str, Any]  # by their keys in the `data` section

    def __str__(self) -> str:
        options = (set_option(f"data.{key}", value) for key, value in self.settings.items())
        return f"{self.meaning}: {' '.join(options)}"


class Question(RnnError):
    """A problem with a file that a setting may solve. `readers/advice.py` tries the choices."""

    def __init__(
        self,
        problem: str,
        choices: Sequence[Choice] = (),
        otherwise: str = "",
        takes_lone_choice: bool = False,
    ) -> None:
        """`otherwise` is the advice if no choice works."""
        super().__init__(f"{problem} {'  '.join(map(str, choices)) or otherwise}".strip())
        self.problem = problem
        self.choices = choices
        self.otherwise = otherwise
        self.takes_lone_choice = takes_lone_choice


def did_you_mean(word: str, choices: Iterable[str], closeness: float = 0.6) -> str:
    """A sentence naming the nearest choice, with a leading space, or nothing."""
    nearest = difflib.get_close_matches(word.lower()[:100], list(choices), 1, closeness)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def shorten(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def listing(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, quoted, and a count of the rest."""
    items = list(items)
    shown = ", ".join(shorten(repr(item)) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def command_line(*arguments: str) -> str:
    """To paste into this system's shell. cmd.exe keeps single quotes as part of a word."""
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(arguments)


def set_option(key: str, value: Any) -> str:
    """The option that gives a setting this value, ready to paste."""
    is_plain = (
        isinstance(value, str) and not value.startswith(("[", "{", '"', "'")) and "\n" not in value
    )
    written = value if is_plain else json.dumps(value, ensure_ascii=False)
    return command_line("--set", f"{key}={written}")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise RnnError(
            f"This needs the '{extra}' extra ({error.name} is not installed). "
            f'In your clone of rnn, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def unreadable_as(path: object, kind: str) -> Iterator[None]:
    try:
        yield
    except RnnError:
        raise
    except Exception as error:  # a damaged file fails a library's parser in many ways
        raise RnnError(f"Cannot read {path} as {kind}: {error}") from error
