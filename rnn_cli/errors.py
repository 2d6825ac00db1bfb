"""The one error that users see, and the phrases that its messages share."""

import difflib
import json
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class RnnError(Exception):
    """A problem that the user can mend. The message says where, what was found and what to do."""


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


def set_option(key: str, value: str | Sequence[str]) -> str:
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
