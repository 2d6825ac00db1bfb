"""A message offers a setting only once that setting has been seen to read the file."""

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


def with_tried_advice(read: Read[T], settings: DataConfig) -> T:
    """What `read` gives. If it has a question, that is asked with only the choices that work."""
    try:
        return read(settings, None)
    except DataSettingsError as question:
        failures: list[RnnError] = []
        with quietly():
            choices = _working(question, read, settings, MAX_QUESTIONS, failures)
        if question.applies_lone_suggestion and len(choices) == 1:
            log.info("Only one reading fits. %s", choices[0])
            return with_tried_advice(read, _changed(settings, choices[0]))
        if not choices and failures and not question.fallback_advice:
            raise failures[0] from None  # which no answer would have spared
        advice = question.fallback_advice or HOW_TO_CONVERT
        raise DataSettingsError(question.problem, choices[:MAX_CHOICES], advice) from None


def _working(
    question: DataSettingsError,
    read: Read[T],
    settings: DataConfig,
    depth: int,
    failures: list[RnnError],
) -> list[Suggestion]:
    """A choice that leads to another question is offered with each answer to that one."""
    working = []
    for choice in question.suggestions if depth else ():
        changed = _changed(settings, choice)
        try:
            read(changed, TRIED_ROWS)
            working.append(choice)
        except DataSettingsError as following:
            failures.append(RnnError(f"{following.problem} {following.fallback_advice}".strip()))
            for more in _working(following, read, changed, depth - 1, failures):
                meaning = (
                    f"{choice.condition}, and {more.condition[:1].lower()}{more.condition[1:]}"
                )
                working.append(Suggestion(meaning, {**choice.settings, **more.settings}))
        except RnnError as error:
            failures.append(error)
    return working


def _changed(settings: DataConfig, choice: Suggestion) -> DataConfig:
    return DataConfig.model_validate(settings.model_dump() | dict(choice.settings))


@contextmanager
def quietly() -> Iterator[None]:
    """Without this thread's notices, which would be of a reading that is only tried."""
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
