"""A message offers a setting only once that setting has been seen to read the file."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rnn_cli.config.schema import DataConfig
from rnn_cli.errors import Choice, Question, RnnError
from rnn_cli.readers.table import HOW_TO_CONVERT

log = logging.getLogger(__name__)

T = TypeVar("T")
TRIED_ROWS = 20_000
MOST_CHOICES = 6
MOST_QUESTIONS = 3  # in a row

# From the settings, and the most rows to read, or None for all.
Read = Callable[[DataConfig, int | None], T]


def with_tried_advice(read: Read[T], settings: DataConfig) -> T:
    """What `read` gives. If it has a question, that is asked with only the choices that work."""
    try:
        return read(settings, None)
    except Question as question:
        failures: list[RnnError] = []
        with quietly():
            choices = _working(question, read, settings, MOST_QUESTIONS, failures)
        if question.takes_lone_choice and len(choices) == 1:
            log.info("Only one reading fits. %s", choices[0])
            return with_tried_advice(read, _changed(settings, choices[0]))
        if not choices and failures and not question.otherwise:
            raise failures[0] from None  # which no answer would have spared
        advice = question.otherwise or HOW_TO_CONVERT
        raise Question(question.problem, choices[:MOST_CHOICES], advice) from None


def _working(
    question: Question, read: Read[T], settings: DataConfig, depth: int, failures: list[RnnError]
) -> list[Choice]:
    """A choice that leads to another question is offered with each answer to that one."""
    working = []
    for choice in question.choices if depth else ():
        changed = _changed(settings, choice)
        try:
            read(changed, TRIED_ROWS)
            working.append(choice)
        except Question as following:
            failures.append(RnnError(f"{following.problem} {following.otherwise}".strip()))
            for more in _working(following, read, changed, depth - 1, failures):
                meaning = f"{choice.meaning}, and {more.meaning[:1].lower()}{more.meaning[1:]}"
                working.append(Choice(meaning, {**choice.settings, **more.settings}))
        except RnnError as error:
            failures.append(error)
    return working


def _changed(settings: DataConfig, choice: Choice) -> DataConfig:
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
