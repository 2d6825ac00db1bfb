"""Test each suggested setting on the file before an error message offers it."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rnn_cli.config.schema import DataConfig
from rnn_cli.errors import DataSettingsError, RnnError, Suggestion
from rnn_cli.readers.table import HOW_TO_CONVERT

log = logging.getLogger(__name__)

T = TypeVar("T")
TRIED_ROWS = 20_000
MAX_CHOICES = 6
MAX_QUESTIONS = 3  # in a row

# From the settings, and the most rows to read, or None for all.
Read = Callable[[DataConfig, int | None], T]


def read_with_checked_suggestions(read: Read[T], settings: DataConfig) -> T:
    """Call `read`, and keep only the working suggestions of any `DataSettingsError` it raises."""
    try:
        return read(settings, None)
    except DataSettingsError as error:
        failures: list[RnnError] = []
        with muted_logging():
            suggestions = _working_suggestions(error, read, settings, MAX_QUESTIONS, failures)
        if error.applies_lone_suggestion and len(suggestions) == 1:
            log.info("Only one reading fits. %s", suggestions[0])
            return read_with_checked_suggestions(read, _apply_suggestion(settings, suggestions[0]))
        if not suggestions and failures and not error.fallback_advice:
            raise failures[0] from None  # no suggestion would have avoided it
        advice = error.fallback_advice or HOW_TO_CONVERT
        raise DataSettingsError(error.problem, suggestions[:MAX_CHOICES], advice) from None


def _working_suggestions(
    settings_error: DataSettingsError,
    read: Read[T],
    settings: DataConfig,
    depth: int,
    failures: list[RnnError],
) -> list[Suggestion]:
    """Return the suggestions under which `read` succeeds, collecting other errors in `failures`.

    A suggestion that raises another `DataSettingsError` is combined with each of that one's.
    """
    working = []
    for suggestion in settings_error.suggestions if depth else ():
        changed = _apply_suggestion(settings, suggestion)
        try:
            read(changed, TRIED_ROWS)
            working.append(suggestion)
        except DataSettingsError as following:
            failures.append(RnnError(f"{following.problem} {following.fallback_advice}".strip()))
            for more in _working_suggestions(following, read, changed, depth - 1, failures):
                meaning = (
                    f"{suggestion.condition}, and {more.condition[:1].lower()}{more.condition[1:]}"
                )
                working.append(Suggestion(meaning, {**suggestion.settings, **more.settings}))
        except RnnError as error:
            failures.append(error)
    return working


def _apply_suggestion(settings: DataConfig, suggestion: Suggestion) -> DataConfig:
    return DataConfig.model_validate(settings.model_dump() | dict(suggestion.settings))


@contextmanager
def muted_logging() -> Iterator[None]:
    """Suppress this thread's log messages, while a file is only read on trial."""
    thread = threading.get_ident()
    names = [name for name in logging.root.manager.loggerDict if name.startswith("rnn_cli")]

    def is_from_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    for name in names:
        logging.getLogger(name).addFilter(is_from_another_thread)
    try:
        yield
    finally:
        for name in names:
            logging.getLogger(name).removeFilter(is_from_another_thread)
