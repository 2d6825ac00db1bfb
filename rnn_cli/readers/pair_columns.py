"""Choose the source and the target of text to text together, by their names or by asking."""

import os
from collections.abc import Sequence

from rnn_cli.errors import DataSettingsError, Suggestion, format_list, shorten
from rnn_cli.readers import names
from rnn_cli.readers.table import UNNAMED, Table, name_key

MIN_CREDIT_PREFIX = 12  # characters that all cells share, as "CC-BY 2.0 (France)" does
MAX_OTHER_COLUMNS = 1


def is_credit(sample: Table, column: str) -> bool:
    """Return whether a column holds the attribution that Tatoeba's and Anki's lists have."""
    prefix = os.path.commonprefix(sample.filled(column))  # noqa: RUF071  (these are no paths)
    return len(prefix) >= MIN_CREDIT_PREFIX and prefix.startswith(("CC-", "CC ", "©"))


def named_direction(columns: Sequence[str]) -> tuple[str, str] | None:
    """Return the source and the target if their names tell. Of two columns, one name is enough."""
    sources = [name for name in columns if name_key(name) in names.SOURCE_NAMES]
    targets = [name for name in columns if name_key(name) in names.TARGET_NAMES]
    if len(columns) == 2:
        sources = sources or [name for name in columns if targets and name not in targets]
        targets = targets or [name for name in columns if sources and name not in sources]
    return (sources[0], targets[0]) if len(sources) == len(targets) == 1 else None


def choose_direction(sample: Table, columns: Sequence[str]) -> tuple[str, str]:
    """Return which of two columns of texts is the source, and which the target."""
    first, second = columns
    if direction := named_direction(columns):
        return direction
    if all(map(UNNAMED.fullmatch, columns)):
        return first, second
    suggestions = [reading(sample, [first], second), reading(sample, [second], first)]
    if sample.dialect.header == 1:
        suggestions.append(Suggestion("If the first row is a pair too", {"header": False}))
    problem = f"{sample.name}: which of {format_list(columns)} is the source?"
    raise DataSettingsError(problem, suggestions)


def readings_with(sample: Table, first: str, second: str, others: list[str]) -> list[Suggestion]:
    """Suggest each way to read two columns of texts, and one more column, as text to text."""
    if len(others) > MAX_OTHER_COLUMNS:
        return []
    with_other = [reading(sample, [first, other], second) for other in others]
    return [reading(sample, [first], second), *with_other, reading(sample, [second], first)]


def reading(sample: Table, sources: list[str], target: str) -> Suggestion:
    """Suggest one whole reading, with a sample row."""

    def cell(column: str) -> str:
        return repr(shorten(next(iter(sample.filled(column)), ""), 25))

    settings = {"task": "text_to_text", "text": sources if sources[1:] else sources[0]}
    example = f"To turn {' and '.join(map(cell, sources))} into {cell(target)}"
    return Suggestion(example, settings | {"label": target})
