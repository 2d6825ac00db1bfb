"""Printing. Whatever a user's file holds stays text: no escape code in it takes effect."""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import click

# Control codes, line separators, and the marks that reverse the direction of a line.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[-+\d.,]+(%| s| MB)?")
# Several configs or targets read the same data, and would each give its notices.
DATA_LOGGERS = (
    *("rnn_cli.readers", "rnn_cli.data", "rnn_cli.reporting.summary"),
    "rnn_cli.workflows.configuring",
)


def printable(text: str) -> str:
    """Escape a text's control codes and line ends, so that it prints on one line."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """Escape a text's control codes, but keep its tabs, and its line ends as newlines."""
    parts = re.split(r"(\n|\t)", text.replace("\r\n", "\n"))  # Windows adds its own CR
    return "".join(part if index % 2 else printable(part) for index, part in enumerate(parts))


def json_line(value: object) -> str:
    line = json.dumps(value, ensure_ascii=False, default=str)
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", line)


def print_json(value: object) -> None:
    click.echo(json_line(value))


def echo(text: str = "", *, err: bool = False, bold: bool = False) -> None:
    click.secho(printable(text), err=err, bold=bold or None)


def _is_first_time(line: str) -> bool:
    """Return whether this command has not printed the line yet, and remember it."""
    context = click.get_current_context(silent=True)
    printed = context.meta.setdefault("printed", set()) if context else set()
    is_new = line not in printed
    printed.add(line)
    return is_new


def echo_once(line: str) -> None:
    """Print a line about the data to standard error, unless an earlier training has."""
    if _is_first_time(line):
        echo(line, err=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, err: bool = False) -> None:
    """Print an aligned table. Lines are never wrapped or cut, so they can be searched."""
    from rich.cells import cell_len

    table = [[printable(cell) for cell in row] for row in (header, *rows)]
    columns = list(zip(*table, strict=True))
    widths = [max(map(cell_len, column)) for column in columns]
    numeric = [all(map(_NUMBER.fullmatch, filter(None, column[1:]))) for column in columns]
    for number, row in enumerate(table):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [
            gap + cell if index and numeric[index] else cell + gap
            for index, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        ]
        echo("  ".join(cells).rstrip(), err=err, bold=number == 0)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        prefix = click.style("Warning: ", fg="yellow") if warning else ""
        message = record.getMessage()
        if not record.name.startswith(DATA_LOGGERS) or _is_first_time(message):
            click.echo(prefix + printable(message), err=True)


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Send the library's log to standard error for the duration of a command."""
    logger = logging.getLogger("rnn_cli")
    handler = _StderrHandler()
    before = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before[0])
        logger.propagate = before[1]
